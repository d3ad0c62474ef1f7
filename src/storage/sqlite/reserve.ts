// Keeps a reserve file that only urgent writes may remove, since SQLite needs space to delete. Other writes go ahead
// only while that file is complete and the disk has space to checkpoint the write-ahead log.
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync, statfsSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Statement } from "better-sqlite3";
import { errorCode } from "../../util/errors.js";
import type { SqliteDb } from "./database.js";

const reserveFile = "reserve";
const reserveBytesMax = 2 ** 21;
/** The free space above which the disk is checked only once in `roomyMs`. */
const roomyBytes = 2 ** 28;
const roomyMs = 250;
/** The log's length at a checkpoint. A short log is soon written over, which syncs faster than a growing file. */
const logPagesMax = 256;
const vacuumPagesMax = 2000;

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
const full = (): Error => Object.assign(new Error("the disk is full"), { code: "ENOSPC" });

function spaceIn(folder: string): { readonly free: number; readonly total: number } {
  const { blocks, bfree, bavail, bsize } = statfsSync(folder);
  // Some file systems do not report their size.
  if (blocks === 0) return { free: Infinity, total: Infinity };
  return { free: (process.geteuid?.() === 0 ? bfree : bavail) * bsize, total: blocks * bsize };
}

const reserveBytes = (total: number): number => Math.min(reserveBytesMax, Math.floor(total / 8));

/** Removes the reserve file. Returns false if it took no space. */
export function releaseReserve(folder: string): boolean {
  const path = join(folder, reserveFile);
  if (sizeOf(path) === 0) return false;
  rmSync(path, { force: true });
  return true;
}

/** Fills the reserve as far as it fits, so that no other program takes the space. Returns false if it is incomplete. */
export function restoreReserve(folder: string): boolean {
  const path = join(folder, reserveFile);
  let file: number | undefined;
  try {
    const wanted = reserveBytes(spaceIn(folder).total);
    for (let size = sizeOf(path); size < wanted; ) {
      file ??= openSync(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
      // A compressing file system would reserve no space for zeros.
      size += writeSync(file, randomBytes(wanted - size), 0, wanted - size, size);
    }
    return true;
  } catch (error) {
    // After any other error the store works without a reserve, or its own write reports the problem.
    return !/^(ENOSPC|EDQUOT)$/.test(errorCode(error) ?? "");
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

export class DiskReserve {
  private readonly pageCount: Statement;
  private readonly pageBytes: number;
  /** How many pages of the log fit into half of the reserve, up to `logPagesMax`. */
  private readonly logPages: number;
  wasReleased = false;
  private roomy = { untilMs: 0, pages: 0 };

  constructor(
    private readonly db: SqliteDb,
    private readonly folder: string,
  ) {
    this.pageCount = db.prepare("PRAGMA page_count").pluck();
    this.pageBytes = db.pragma("page_size", { simple: true }) as number;
    this.logPages = Math.min(logPagesMax, Math.ceil(reserveBytes(spaceIn(folder).total) / 2 / this.pageBytes));
    db.exec(`PRAGMA wal_autocheckpoint = ${this.logPages}`);
  }

  /** How many pages one step of a vacuum may move. Each passes through the log. */
  get vacuumPages(): number {
    return spaceIn(this.folder).free < roomyBytes ? Math.ceil(this.logPages / 2) : vacuumPagesMax;
  }

  /** Checks an ordinary commit just before it is made. @throws if it would take space that deletes need. */
  admit(isSmall: boolean): void {
    const nowMs = performance.now();
    // Small commits cannot fill a roomy disk before its next check.
    if (isSmall && nowMs < this.roomy.untilMs) return;
    const pages = this.pageCount.get() as number;
    if (nowMs < this.roomy.untilMs && (pages - this.roomy.pages) * this.pageBytes < roomyBytes / 8) return;
    if (!restoreReserve(this.folder)) throw full();
    const { free } = spaceIn(this.folder);
    // The file's pending growth may be needed twice: in the log, and then in the file.
    const needed = 2 * (pages * this.pageBytes - sizeOf(this.db.name));
    if (free < needed) throw full();
    this.roomy = { untilMs: free - needed < roomyBytes ? 0 : nowMs + roomyMs, pages };
  }

  /** Checkpoints and empties the log, if there is space for that and nobody is reading it. */
  shortenLog(): void {
    try {
      this.db.pragma("wal_checkpoint(TRUNCATE)");
    } catch {
      // The write that follows meets the same error, and reports it.
    }
  }

  release(): void {
    this.wasReleased = true;
    releaseReserve(this.folder);
    this.shortenLog();
  }
}
