// Checks a store's database and disk for `doctor`.
import { statfsSync, statSync } from "node:fs";
import { formatBytes } from "../../core/limits.js";
import type { DoctorCheck } from "../store.js";
import type { SqliteDb } from "./database.js";

/** Linux's numbers for kinds of file system. */
const sharedKinds = new Map([
  [0x6969, "NFS"],
  [0x517b, "SMB"],
  [0xfe534d42, "SMB"],
  [0xff534d42, "SMB"],
  [0x01021997, "9p"],
  // virtiofs is built on FUSE, and most kernels give it that number.
  [0x65735546, "FUSE or virtiofs"],
  [0x6a656a63, "virtiofs"],
  [0x786f4256, "a VirtualBox shared folder"],
  [0x00c36400, "CephFS"],
  [0x5346414f, "AFS"],
  [0x6b414653, "AFS"],
  [0x0bd00bd0, "Lustre"],
  [0x47504653, "GPFS"],
  [0x01161970, "GFS2"],
  [0x7461636f, "OCFS2"],
]);
const memoryKinds = [0x01021994, 0x858458f6];

const fullBytes = 2 ** 20;
const tightBytes = 2 ** 28;

export function durability(kind: number): Omit<DoctorCheck, "check"> {
  const shared = sharedKinds.get(kind);
  if (shared) {
    return {
      level: "error",
      message: `it is on ${shared}, a shared file system, where SQLite's locks do not work; move it to a local disk or a container's own volume`,
    };
  }
  return memoryKinds.includes(kind)
    ? { level: "warning", message: "its folder is in memory, and a restart loses it; move it to a disk" }
    : { level: "ok", message: "each record is synced to disk before it counts" };
}

function diskSpace(freeBytes: number, usedBytes: number): Omit<DoctorCheck, "check"> {
  const sizes = `it takes ${formatBytes(usedBytes)}, and its disk has ${formatBytes(freeBytes)} free`;
  if (freeBytes >= tightBytes) return { level: "ok", message: sizes };
  const level = freeBytes < fullBytes ? "error" : "warning";
  return {
    level,
    message: `${sizes}; make room, remove runs with "freshet forget", or give the daemon --retention and --log-retention`,
  };
}

export function diagnoseFolder(folder: string, db: SqliteDb): DoctorCheck[] {
  const { type, bavail, bsize } = statfsSync(folder);
  const damage = db.pragma("quick_check(1)", { simple: true });
  return [
    damage === "ok"
      ? { check: "database", level: "ok", message: "every page is sound" }
      : {
          check: "database",
          level: "error",
          message: `it is damaged (${damage}); save what is sound with "freshet backup", and restore that or an earlier backup to another --store`,
        },
    { check: "durability", ...durability(process.platform === "linux" ? type >>> 0 : 0) },
    { check: "disk", ...diskSpace(bavail * bsize, statSync(db.name).size) },
  ];
}
