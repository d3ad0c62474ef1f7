// Which store a command means.

import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { UsageError } from "../model/errors.js";
import type { Environment } from "../model/world.js";
import { kindOf } from "../system/folders.js";
import { databaseFile } from "./sqlite/files.js";
import { type Store, StoreError } from "./store.js";

const defaultFolder = ".freshet";

function nearestStore(cwd: string): string | undefined {
  for (let folder = cwd; ; folder = dirname(folder)) {
    if (kindOf(join(folder, defaultFolder)) === "folder") return join(folder, defaultFolder);
    if (dirname(folder) === folder) return undefined;
  }
}

function folderOfUrl(url: string, scheme: string): string {
  if (["s3", "gs", "az", "abfs", "abfss"].includes(scheme)) {
    throw new UsageError(
      `a store cannot be in an object store (${scheme}://); give a folder as --store. Tasks can still read and write there`,
    );
  }
  if (scheme !== "file") throw new UsageError(`this freshet has no ${scheme}:// store; give a folder as --store`);
  try {
    return fileURLToPath(url);
  } catch {
    throw new UsageError("a file URL for --store needs an absolute path, as in file:///var/lib/freshet");
  }
}

/** `given` is the value of `--store`. */
export function locateStore(given: string | undefined, env: Environment, cwd: string): string {
  if (given === "") throw new UsageError("--store is empty; give a folder");
  const location = given ?? env.FRESHET_STORE;
  if (!location) return nearestStore(cwd) ?? join(cwd, defaultFolder);
  const scheme = /^([a-z][a-z0-9+.-]*):\/\//i.exec(location)?.[1];
  return scheme ? folderOfUrl(location, scheme.toLowerCase()) : resolve(cwd, location);
}

export async function openStore(location: string, { create }: { create: boolean }): Promise<Store> {
  if (kindOf(location) === "file") throw new StoreError(`${location} is a file; give a folder as --store`);
  if (!create && kindOf(join(location, databaseFile)) === undefined) {
    throw new StoreError(`there is no store at ${location}; "freshet run FILE" makes one, and --store names another`);
  }
  const { openSqliteStore } = await import("./sqlite/store.js");
  return openSqliteStore(location);
}
