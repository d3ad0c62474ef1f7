// What `doctor` says of a folder.
import { statfsSync, statSync } from "node:fs";
import { formatBytes } from "../../model/limits.js";
import type { Observation } from "../store.js";
import type { Connection } from "./database.js";

/** Linux's numbers for kinds of file system. */
const networkKinds = new Map([
  [0x6969, "NFS"],
  [0x517b, "SMB"],
  [0xfe534d42, "SMB"],
  [0xff534d42, "SMB"],
]);
const memoryKinds = [0x01021994, 0x858458f6];

const fullBytes = 2 ** 20;
const tightBytes = 2 ** 28;

function durability(kind: number): Omit<Observation, "check"> {
  const network = networkKinds.get(kind);
  if (network) {
    return {
      level: "error",
      message: `it is on ${network}, where SQLite's locks do not work; move it to a local disk`,
    };
  }
  return memoryKinds.includes(kind)
    ? { level: "warning", message: "its folder is in memory, and a restart loses it; move it to a disk" }
    : { level: "ok", message: "each record is synced to disk before it counts" };
}

function room(freeBytes: number, usedBytes: number): Omit<Observation, "check"> {
  const sizes = `it takes ${formatBytes(usedBytes)}, and its disk has ${formatBytes(freeBytes)} free`;
  if (freeBytes >= tightBytes) return { level: "ok", message: sizes };
  const level = freeBytes < fullBytes ? "error" : "warning";
  return { level, message: `${sizes}; make room, or give the daemon --retention and --log-retention` };
}

export function examineFolder(folder: string, db: Connection): Observation[] {
  const { type, bavail, bsize } = statfsSync(folder);
  const damage = db.pragma("quick_check(1)", { simple: true });
  return [
    damage === "ok"
      ? { check: "database", level: "ok", message: "every page is sound" }
      : { check: "database", level: "error", message: `it is damaged (${damage}); restore the folder from a copy` },
    { check: "durability", ...durability(process.platform === "linux" ? type >>> 0 : 0) },
    { check: "disk", ...room(bavail * bsize, statSync(db.name).size) },
  ];
}
