// SQLite's and the file system's errors, as messages that say where and what to do.
import { codeOf, messageOf } from "../../model/errors.js";
import { StoreError } from "../store.js";

/** How long a call waits for other processes to let go of the file. */
const busyLimitMs = 30_000;

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(error) ?? "");
}

/** A full disk, or a process that holds the file. A disk that is full for the shared memory file gives an I/O error. */
export function mayPass(error: unknown): error is StoreError {
  const { cause } = error as Error;
  return error instanceof StoreError && (isBusy(cause) || /^SQLITE_(FULL|IOERR)/.test(codeOf(cause) ?? ""));
}

const explanations: readonly [RegExp, string][] = [
  [/^(SQLITE_FULL|ENOSPC|EDQUOT)/, "its disk is full; make room there. Nothing that was recorded is lost"],
  [/^SQLITE_IOERR/, "its disk cannot be read or written, and may be full; check it"],
  [
    /^(SQLITE_READONLY|SQLITE_PERM|EROFS|EACCES|EPERM)/,
    "it cannot be written; check its permissions, or give another --store",
  ],
  [
    /^SQLITE_CANTOPEN/,
    "it cannot be opened; check its permissions and the limit on open files, or give another --store",
  ],
  [/^SQLITE_NOTADB/, "its freshet.db is not a database; move that file away, or give another --store"],
  [/^SQLITE_CORRUPT/, "its freshet.db is damaged; restore the folder from a copy, or give another --store"],
  [/^SQLITE_(BUSY|PROTOCOL)/, `another process has held it for ${busyLimitMs / 1000} s; resume or end that process`],
  [/^(ENOTDIR|ENOENT)/, "no folder can be made there; give another --store"],
];

/** Errors that are not the store's pass through. */
function explain(error: unknown, folder: string): Error {
  const code = codeOf(error);
  if (code === undefined || !/^(SQLITE_|E[A-Z]+$)/.test(code)) return error as Error;
  const explanation = explanations.find(([shape]) => shape.test(code))?.[1] ?? messageOf(error);
  return new StoreError(`the store at ${folder}: ${explanation}`, { cause: error });
}

/** Tries again while another process holds the file. The waits do not block the event loop, as SQLite's own do. */
export async function whenFree<T>(folder: string, action: () => T): Promise<T> {
  for (let deadline: number | undefined; ; ) {
    try {
      return action();
    } catch (error) {
      deadline ??= performance.now() + busyLimitMs;
      if (!isBusy(error) || performance.now() > deadline) throw explain(error, folder);
    }
    await new Promise((wake) => setTimeout(wake, 1 + Math.random() * 4));
  }
}
