import { chmodSync, mkdirSync, readFileSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { decodeText, utf16Refusal } from "../util/encoding.js";
import { errorCode, TaskError } from "../util/errors.js";
import { tryOr } from "../util/try-or.js";

export const statOf = (path: string): Stats | undefined =>
  tryOr(() => statSync(path, { throwIfNoEntry: false }), undefined);

export function pathKind(path: string): "folder" | "file" | undefined {
  const stats = statOf(path);
  return stats && (stats.isDirectory() ? "folder" : "file");
}

export const textOrEmpty = (path: string): string => tryOr(() => decodeText(readFileSync(path)), "");

/** Reads a file that a task needs, or returns "". @throws TaskError for UTF-16 without a byte order mark. */
export function textForTask(path: string, name = path): string {
  const bytes = tryOr(() => readFileSync(path), Buffer.alloc(0));
  const refusal = utf16Refusal(name, bytes);
  if (refusal) throw new TaskError(refusal);
  return decodeText(bytes);
}

/** Returns an absolute path without symbolic links, as far as the path exists. */
export function realPathOf(path: string, realpath: (path: string) => string = realpathSync.native): string {
  const whole = resolve(path);
  return tryOr(() => realpath(whole), undefined) ?? join(realPathOf(dirname(whole), realpath), basename(whole));
}

/** The modes of folders and files that hold users' data. */
export const ownerOnly = { folder: 0o700, file: 0o600 } as const;

function makeOne(path: string, mode: number | undefined): boolean {
  try {
    mkdirSync(path, { mode });
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/**
 * Creates a folder and its parents, and returns false if the path exists. The parents do not get `mode`. Node's own
 * `recursive` loops for ever if a parent accepts no folders.
 */
export function makeFolder(path: string, mode?: number): boolean {
  try {
    return makeOne(path, mode);
  } catch (error) {
    if (errorCode(error) !== "ENOENT" || dirname(path) === path) throw error;
    makeFolder(dirname(path));
    return makeOne(path, mode);
  }
}

/** Creates a folder for its owner only. An existing folder keeps its group's access, which may be deliberate. */
export function makePrivateFolder(path: string): void {
  if (makeFolder(path, ownerOnly.folder)) return;
  try {
    const { mode } = statSync(path);
    if (mode & 0o007) chmodSync(path, mode & 0o7770);
  } catch {
    // The folder is another user's.
  }
}
