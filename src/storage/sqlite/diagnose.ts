import { statfsSync, statSync } from "node:fs";
import { formatBytes } from "../../core/limits.js";
import type { DoctorCheck } from "../contract/administration.js";
import type { SqliteDb } from "./database.js";

type Finding = Omit<DoctorCheck, "check">;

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

export function durability(kind: number): Finding {
  const shared = sharedKinds.get(kind);
  if (shared) {
    const message = `it is on ${shared}, a shared file system, where SQLite's locks do not work; move it to a local disk or a container's own volume`;
    return { level: "error", message };
  }
  return memoryKinds.includes(kind)
    ? { level: "warning", message: "its folder is in memory, and a restart loses it; move it to a disk" }
    : { level: "ok", message: "each record is synced to disk before it counts" };
}

function diskSpace(freeBytes: number, usedBytes: number): Finding {
  const sizes = `it takes ${formatBytes(usedBytes)}, and its disk has ${formatBytes(freeBytes)} free`;
  if (freeBytes >= tightBytes) return { level: "ok", message: sizes };
  const level = freeBytes < fullBytes ? "error" : "warning";
  const message = `${sizes}; make room, remove runs with "freshet forget", or give the daemon --retention and --log-retention`;
  return { level, message };
}

function integrity(db: SqliteDb): Finding {
  const damage = db.pragma("quick_check(1)", { simple: true });
  if (damage === "ok") return { level: "ok", message: "every page is sound" };
  const message = `it is damaged (${damage}); save what is sound with "freshet backup", and restore that or an earlier backup to another --store`;
  return { level: "error", message };
}

export function diagnoseFolder(folder: string, db: SqliteDb): DoctorCheck[] {
  const { type, bavail, bsize } = statfsSync(folder);
  return [
    { check: "database", ...integrity(db) },
    { check: "durability", ...durability(process.platform === "linux" ? type >>> 0 : 0) },
    { check: "disk", ...diskSpace(bavail * bsize, statSync(db.name).size) },
  ];
}
