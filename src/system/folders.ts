import { mkdirSync, realpathSync, statSync } from "node:fs";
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

function makeOne(path: string): boolean {
  try {
    mkdirSync(path);
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

/** False if something is there already. Node's own `recursive` loops for ever where a parent takes no folders. */
export function makeFolder(path: string): boolean {
  try {
    return makeOne(path);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || dirname(path) === path) throw error;
    makeFolder(dirname(path));
    return makeOne(path);
  }
}
