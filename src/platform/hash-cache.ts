// Caches file hashes on disk, so that commands do not read the same large inputs again. The cache has a file for each
// folder, with a line for each hash. It is safe to delete.
import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { digest } from "../core/staleness/fingerprint.js";
import { LruCache } from "../util/collections/lru-cache.js";
import { dayMs } from "../util/time/zones.js";

type Entries = Map<string, readonly [stamp: string, hash: string]>;

const entriesMax = 500_000;
const unusedMs = 180 * dayMs;
const loaded = new LruCache<string, Entries>(entriesMax);

const root = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "freshet", "hashes");
const fileOf = (folder: string): string => join(root(), digest(folder));
const lineOf = (name: string, stamp: string, hash: string): string =>
  `${encodeURIComponent(name)}\t${stamp}\t${hash}\n`;

function load(folder: string): Entries {
  const entries: Entries = new Map();
  try {
    // Only whole lines count, since another process may be appending one.
    const lines = [...readFileSync(fileOf(folder), "utf8").matchAll(/^(.*)\t(.*)\t(\w{16})\n/gm)];
    for (const [, name = "", stamp = "", hash = ""] of lines) entries.set(decodeURIComponent(name), [stamp, hash]);
    if (lines.length > 2 * entries.size + 100)
      writeFileSync(fileOf(folder), Array.from(entries, ([name, entry]) => lineOf(name, ...entry)).join(""));
  } catch {
    // The folder has no cache yet.
  }
  loaded.set(folder, entries, entries.size + 10);
  return entries;
}

const entriesOf = (folder: string): Entries => loaded.get(folder) ?? load(folder);

export function cachedHash(path: string, stamp: string): string | undefined {
  const [known, hash] = entriesOf(dirname(path)).get(basename(path)) ?? [];
  return known === stamp ? hash : undefined;
}

function removeUnused(): void {
  for (const name of readdirSync(root())) {
    const { atimeMs, mtimeMs } = statSync(join(root(), name));
    if (Date.now() - Math.max(atimeMs, mtimeMs) > unusedMs) rmSync(join(root(), name));
  }
}

export function cacheHash(path: string, stamp: string, hash: string): void {
  const entries = entriesOf(dirname(path));
  const isNewFolder = entries.size === 0;
  entries.set(basename(path), [stamp, hash]);
  try {
    if (isNewFolder) mkdirSync(root(), { recursive: true, mode: 0o700 });
    appendFileSync(fileOf(dirname(path)), lineOf(basename(path), stamp, hash));
    // One new folder in 256 pays for clearing out the old.
    if (isNewFolder && fileOf(dirname(path)).endsWith("00")) removeUnused();
  } catch {
    // The home folder may be read-only.
  }
}
