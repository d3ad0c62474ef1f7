// SQLite needs room to delete. So a folder keeps a file that only urgent writes may remove, and other writes go ahead only
// while that file is whole and the disk has room to write the log back.
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync, statfsSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Statement } from "better-sqlite3";
import { codeOf } from "../../model/errors.js";
import type { Connection } from "./database.js";

const reserveFile = "reserve";
const reserveBytesMax = 2 ** 21;
/** With this much free, the disk is looked at only now and then. */
const roomyBytes = 2 ** 28;
const roomyMs = 250;
/** A short log is soon written over, and syncing that is cheaper than syncing a file that grows. */
const logPagesMax = 256;
const vacuumPagesMax = 2000;

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
const full = (): Error => Object.assign(new Error("the disk is full"), { code: "ENOSPC" });

function roomIn(folder: string): { readonly free: number; readonly total: number } {
  const { blocks, bfree, bavail, bsize } = statfsSync(folder);
  // Some file systems tell nothing of their size.
  if (blocks === 0) return { free: Infinity, total: Infinity };
  return { free: (process.geteuid?.() === 0 ? bfree : bavail) * bsize, total: blocks * bsize };
}

const wholeBytes = (total: number): number => Math.min(reserveBytesMax, Math.floor(total / 8));

/** False if there was nothing to give back. */
export function releaseReserve(folder: string): boolean {
  const path = join(folder, reserveFile);
  if (sizeOf(path) === 0) return false;
  rmSync(path, { force: true });
  return true;
}

/** Keeps as much as fits, so that no other program takes it. False if the disk is too full for the whole. */
export function restoreReserve(folder: string): boolean {
  const path = join(folder, reserveFile);
  let file: number | undefined;
  try {
    const whole = wholeBytes(roomIn(folder).total);
    for (let size = sizeOf(path); size < whole; ) {
      file ??= openSync(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
      // A file system that compresses would keep no room for zeros.
      size += writeSync(file, randomBytes(whole - size), 0, whole - size, size);
    }
    return true;
  } catch (error) {
    // After any other fault the store works without it, or its own write says what is wrong.
    return !/^(ENOSPC|EDQUOT)$/.test(codeOf(error) ?? "");
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

export class Reserve {
  private readonly pageCount: Statement;
  private readonly pageBytes: number;
  /** So many pages of the log fit into half of the reserve. */
  private readonly logPages: number;
  wasReleased = false;
  private roomy = { untilMs: 0, pages: 0 };

  constructor(
    private readonly db: Connection,
    private readonly folder: string,
  ) {
    this.pageCount = db.prepare("PRAGMA page_count").pluck();
    this.pageBytes = db.pragma("page_size", { simple: true }) as number;
    this.logPages = Math.min(logPagesMax, Math.ceil(wholeBytes(roomIn(folder).total) / 2 / this.pageBytes));
    db.exec(`PRAGMA wal_autocheckpoint = ${this.logPages}`);
  }

  /** How many pages one step of a vacuum may move. Each passes through the log. */
  get vacuumPages(): number {
    return roomIn(this.folder).free < roomyBytes ? Math.ceil(this.logPages / 2) : vacuumPagesMax;
  }

  /** Just before an ordinary commit. @throws if that would take room that deletes need. */
  admit(): void {
    const [pages, nowMs] = [this.pageCount.get() as number, performance.now()];
    if (nowMs < this.roomy.untilMs && (pages - this.roomy.pages) * this.pageBytes < roomyBytes / 8) return;
    if (!restoreReserve(this.folder)) throw full();
    const { free } = roomIn(this.folder);
    // What the file has yet to grow by may be needed twice: in the log, and then in the file.
    const needed = 2 * (pages * this.pageBytes - sizeOf(this.db.name));
    if (free < needed) throw full();
    this.roomy = { untilMs: free - needed < roomyBytes ? 0 : nowMs + roomyMs, pages };
  }

  /** Writes the log back and empties it, if there is room for that and nobody is reading it. */
  shortenLog(): void {
    try {
      this.db.pragma("wal_checkpoint(TRUNCATE)");
    } catch {
      // The write that follows meets the same fault, and reports it.
    }
  }

  /** Before an urgent write is tried again. */
  release(): void {
    this.wasReleased = true;
    releaseReserve(this.folder);
    this.shortenLog();
  }
}
