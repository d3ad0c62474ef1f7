// The folders where freshet keeps its own files when the store is not a folder.
import { accessSync, constants, existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Environment } from "../core/platform.js";
import { tryOr } from "../util/try-or.js";

const allows = (folder: string, mode: number): boolean => tryOr(() => accessSync(`${folder}/.`, mode), false) !== false;

export const canEnter = (folder: string): boolean => allows(folder, constants.X_OK);

/** Checks whether this user can write in the folder, or create it. */
export const canWriteIn = (folder: string): boolean =>
  existsSync(folder) || dirname(folder) === folder
    ? allows(folder, constants.W_OK | constants.X_OK)
    : canWriteIn(dirname(folder));

/** Returns the folder for lasting files. systemd lists a unit's folders in `STATE_DIRECTORY`, joined by colons. */
export const stateFolder = (env: Environment): string =>
  env.STATE_DIRECTORY?.split(":")[0] || join(env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "freshet");

/** Returns the folder for caches. It falls back to the state folder, since a service's user often has no home. */
export function cacheFolder(env: Environment): string {
  const usual = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "freshet");
  return canWriteIn(usual) ? usual : join(stateFolder(env), "cache");
}
