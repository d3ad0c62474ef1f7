// Helpers for examining and creating folders.
import { chmodSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { errorCode } from "../util/errors.js";

export function pathKind(path: string): "folder" | "file" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}

/** Resolves symbolic links. Returns the path itself if it does not exist. */
export function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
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
