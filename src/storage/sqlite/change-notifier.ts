// Tells other processes of a commit, which SQLite cannot, by touching a file that watchers listen to. The write-ahead
// log will not do: it changes before the commit is visible. Errors are ignored, as watchers also poll.

import { closeSync, constants, type FSWatcher, openSync, watch, writeSync } from "node:fs";
import { join } from "node:path";
import { ownerOnly } from "../../platform/folders.js";
import { tryOr } from "../../util/try-or.js";
import { notifierFile } from "./files.js";

/** The least time between notifications. Each one also wakes this process, so an engine's turns send fewer. */
export const quietMs = { usual: 5, afterTurn: 25 } as const;
/** How often watchers poll, for expiry, a writer that died first, or a file system without notifications. */
const pollMs = 250;

export class ChangeNotifier {
  private readonly path: string;
  private file?: number;
  private quiet?: NodeJS.Timeout;
  private isPending = false;
  private listener?: FSWatcher;
  private poll?: NodeJS.Timeout;

  constructor(folder: string) {
    this.path = join(folder, notifierFile);
  }

  notify(forMs: number): void {
    this.isPending = true;
    if (this.quiet) return;
    this.touch();
    this.quiet = setTimeout(() => {
      this.quiet = undefined;
      if (this.isPending) this.notify(forMs);
    }, forMs);
  }

  listen(check: (isPoll: boolean) => void): void {
    this.poll = setInterval(check, pollMs, true);
    tryOr(() => {
      this.open();
      this.listener = watch(this.path, () => check(false)).on("error", () => this.listener?.close());
    }, undefined);
  }

  stopListening(): void {
    clearInterval(this.poll);
    this.listener?.close();
  }

  close(): void {
    this.stopListening();
    clearTimeout(this.quiet);
    if (this.isPending) this.touch();
    if (this.file !== undefined) closeSync(this.file);
  }

  private open(): number {
    this.file ??= openSync(this.path, constants.O_WRONLY | constants.O_CREAT, ownerOnly.file);
    return this.file;
  }

  private touch(): void {
    this.isPending = false;
    tryOr(() => writeSync(this.open(), "\n", 0), 0);
  }
}
