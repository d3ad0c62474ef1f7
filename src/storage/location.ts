// Locates and opens a store. A backend is loaded only when it is opened.

import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Environment } from "../core/platform.js";
import { pathKind } from "../platform/folders.js";
import { UsageError } from "../util/errors.js";
import { noStoreError, type OutageHandler, StoreError } from "./contract/errors.js";
import { checkWhole, readFormat } from "./format.js";
import { type NatsAddress, natsAddress, natsOptionsIn } from "./nats-address.js";
import type { NatsOptions } from "./nats-options.js";
import { databaseFile } from "./sqlite/files.js";
import type { Store } from "./store.js";

export type StoreAddress = NatsAddress | { readonly location: string };

export interface OpenStoreOptions {
  readonly create: boolean;
  /** The bucket that shows whether a store exists on NATS, and in which format. */
  readonly mainBucket?: string;
  /** Makes a NATS store reserve space for urgent writes, as a folder always does. */
  readonly keepsReserve?: boolean;
  /** Waits out outages. Without it, writes to a folder fail on a full disk, and calls to NATS fail after 30 s. */
  readonly outageHandler?: OutageHandler;
}

const defaultFolder = ".freshet";
const choices = "give a folder or nats://host:4222";

function nearestStore(cwd: string): string | undefined {
  for (let folder = cwd; ; folder = dirname(folder)) {
    if (pathKind(join(folder, defaultFolder)) === "folder") return join(folder, defaultFolder);
    if (dirname(folder) === folder) return undefined;
  }
}

function folderOfUrl(url: string, scheme: string): string {
  if (["s3", "gs", "az", "abfs", "abfss"].includes(scheme)) {
    throw new UsageError(
      `a store cannot be in an object store (${scheme}://); ${choices}. Tasks can still read and write there`,
    );
  }
  if (scheme !== "file") throw new UsageError(`freshet has no ${scheme}:// store; ${choices}`);
  try {
    return fileURLToPath(url);
  } catch {
    throw new UsageError("a store's file URL needs an absolute path, as in file:///var/lib/freshet");
  }
}

/** Resolves `--store` (`given`), else `FRESHET_STORE`, else the nearest `.freshet`. */
export function locateStore(
  given: string | undefined,
  env: Environment,
  cwd: string,
  nats?: NatsOptions,
): StoreAddress {
  const text = given ?? (env.FRESHET_STORE || undefined);
  if (text === undefined) return { location: nearestStore(cwd) ?? join(cwd, defaultFolder) };
  if (text.trim() === "") throw new UsageError(`the store's name is empty; ${choices}`);
  const scheme = /^\s*([a-z][a-z0-9+.-]*):\/\//i.exec(text)?.[1]?.toLowerCase();
  if (scheme === "nats" || scheme === "tls") return natsAddress(text, nats ?? natsOptionsIn(env));
  // Taken for a folder, a mistyped address would silently become a store that nobody else sees.
  if (!scheme && /^(nats|tls):|^nats\/\/|^[^/]+:\d{4,5}$/i.test(text)) {
    throw new UsageError("a NATS store is written nats://host:4222; for a folder with such a name, start with ./");
  }
  return { location: scheme ? folderOfUrl(text, scheme) : resolve(cwd, text) };
}

/** Locates the store for `connect` and `open`. A program that names its store takes nothing from the environment. */
export function locateProgramStore(store: string | undefined, nats: NatsOptions | undefined): StoreAddress {
  return locateStore(store, store === undefined ? process.env : {}, process.cwd(), nats);
}

export const holdsStore = (folder: string): boolean => pathKind(join(folder, databaseFile)) !== undefined;

export async function openStore(address: StoreAddress, options: OpenStoreOptions): Promise<Store> {
  if ("servers" in address) return (await import("./nats/store.js")).openNatsStore(address, options);
  const { location } = address;
  if (pathKind(location) === "file") throw new StoreError(`${location} is a file; give a folder as the store`);
  if (!options.create && !holdsStore(location)) throw noStoreError(location);
  return (await import("./sqlite/store.js")).openSqliteStore(location, options.outageHandler);
}

/**
 * Opens a store for State, which is the same in every format. On NATS it cannot check for a restore: a module's user may
 * not read freshet's records.
 */
export async function openForState(address: StoreAddress, create: boolean): Promise<Store> {
  const store = await openStore(address, { create });
  try {
    if (!("servers" in address)) checkWhole(store.location, (await readFormat(store))?.value);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
