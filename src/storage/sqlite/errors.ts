import { accessSync, constants, existsSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "../../core/limits.js";
import { errorCode, messageOf, outOfDescriptors } from "../../util/errors.js";
import { FullError, StoreError } from "../contract/errors.js";
import { databaseFile } from "./files.js";

const sharedMemoryBytes = 32_768;

const busyCodes = /^SQLITE_(BUSY|PROTOCOL)/;
const fullCodes = /^(SQLITE_FULL|ENOSPC|EDQUOT)/;

export const isBusy = (error: unknown): boolean => busyCodes.test(errorCode(error) ?? "");

/** Returns true for a full disk or a locked file. No space for the shared memory file shows as an I/O error. */
export function isTransient(error: unknown): error is StoreError {
  const { cause } = error as Error;
  if (error instanceof FullError) return true;
  return error instanceof StoreError && (isBusy(cause) || /^SQLITE_IOERR/.test(errorCode(cause) ?? ""));
}

export const isCorrupt = (error: unknown): boolean => /^SQLITE_CORRUPT/.test(errorCode(error) ?? "");

export const restoreAdvice = 'restore the folder from a copy, or "freshet restore" a backup to another --store';

const explanations: readonly [RegExp, string][] = [
  [
    fullCodes,
    'its disk is full; make room there, or remove runs with "freshet forget". Nothing that was recorded is lost',
  ],
  [/^EROFS/, "its disk is read-only; mount it for writing, or give a copy of the folder as --store"],
  [/^E[MN]FILE/, outOfDescriptors],
  [/^SQLITE_IOERR/, "its disk cannot be read or written, and may be full; check it"],
  [
    /^(SQLITE_READONLY|SQLITE_PERM|EACCES|EPERM)/,
    "it cannot be written; check its permissions, or give another --store",
  ],
  [
    /^SQLITE_CANTOPEN/,
    'it cannot be opened; check its permissions and the limit on file descriptors ("ulimit -n"), or give another --store',
  ],
  [/^SQLITE_NOTADB/, "its freshet.db is not a database; move that file away, or give another --store"],
  [/^SQLITE_CORRUPT/, `its freshet.db is damaged; ${restoreAdvice}`],
  [busyCodes, `another process has held it for ${limits.storeWaitMs / 1000} s; resume or end that process`],
  [/^(ENOTDIR|ENOENT)/, "no folder can be created there; give another --store"],
];

/** Finds the system error that SQLite hides. Does not open the file, which would undo SQLite's locks. */
function causeIn(folder: string): string | undefined {
  try {
    for (const path of [folder, join(folder, databaseFile)]) if (existsSync(path)) accessSync(path, constants.W_OK);
    const { blocks, bavail, bsize, files, ffree } = statfsSync(folder);
    return (blocks > 0 && bavail * bsize < sharedMemoryBytes) || (files > 0 && ffree === 0) ? "ENOSPC" : undefined;
  } catch (error) {
    return errorCode(error) === "ENOENT" ? undefined : errorCode(error);
  }
}

/** Converts an error of SQLite or the file system to one that says what to do. Others pass through. */
export function toStoreError(error: unknown, folder: string): Error {
  const code = errorCode(error);
  if (code === undefined || !/^(SQLITE_|E[A-Z]+$)/.test(code)) return error as Error;
  const cause = (/^SQLITE_(CANTOPEN|READONLY|IOERR)/.test(code) && causeIn(folder)) || code;
  const explanation = explanations.find(([shape]) => shape.test(cause))?.[1] ?? messageOf(error);
  return new (fullCodes.test(cause) ? FullError : StoreError)(`the store at ${folder}: ${explanation}`, {
    cause: error,
  });
}

/** Retries while another process locks the file. Unlike SQLite's own waits, these do not block the event loop. */
export async function retryWhileBusy<T>(folder: string, action: () => T): Promise<T> {
  for (let deadline: number | undefined; ; ) {
    try {
      return action();
    } catch (error) {
      deadline ??= performance.now() + limits.storeWaitMs;
      if (!isBusy(error) || performance.now() > deadline) throw toStoreError(error, folder);
    }
    await sleep(1 + Math.random() * 4);
  }
}
