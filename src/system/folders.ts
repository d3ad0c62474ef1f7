import { chmodSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../model/errors.js";

export function kindOf(path: string): "folder" | "file" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}

/** The path itself if it is not there. */
export function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** The modes of what holds users' data. */
export const ownerOnly = { folder: 0o700, file: 0o600 } as const;

function makeOne(path: string, mode: number | undefined): boolean {
  try {
    mkdirSync(path, { mode });
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

/**
 * False if something is there already. Its parents do not get `mode`. Node's own `recursive` loops for ever where a
 * parent takes no folders.
 */
export function makeFolder(path: string, mode?: number): boolean {
  try {
    return makeOne(path, mode);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || dirname(path) === path) throw error;
    makeFolder(dirname(path));
    return makeOne(path, mode);
  }
}

/** One that is there already is closed to all but its owner and its group, which may have been let in on purpose. */
export function makePrivateFolder(path: string): void {
  if (makeFolder(path, ownerOnly.folder)) return;
  try {
    const { mode } = statSync(path);
    if (mode & 0o007) chmodSync(path, mode & 0o7770);
  } catch {
    // It is another user's.
  }
}
