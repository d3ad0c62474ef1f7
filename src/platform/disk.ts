// The real `Disk`. It hashes files by content, and reads a file again only once its size or its times have changed.
import { createHash } from "node:crypto";
import { createReadStream, readFileSync, type Stats } from "node:fs";
import { createRequire } from "node:module";
import { hostname } from "node:os";
import { resolve } from "node:path";
import type { Disk } from "../core/platform.js";
import { hashOfContent } from "../core/staleness/environment.js";
import { isDatabaseFile } from "../core/staleness/file-kinds.js";
import { digest, unknownHash } from "../core/staleness/fingerprint.js";
import { LruCache } from "../util/collections/lru-cache.js";
import { tryOr } from "../util/try-or.js";
import { realPathOf, statOf } from "./folders.js";
import { cachedHash, cacheHash } from "./hash-cache.js";
import { preciseStat, stampAt, traceStamp } from "./tracing/stamps.js";

/** The size from which hashes are cached on disk. A smaller file is as quick to read. */
const cachedBytesLeast = 32 * 1024;
const chunkBytes = 2 ** 20;
/** The sizes past which a traced file counts by its size and time. Other tasks change databases, so theirs is low. */
const hashedBytesMax = { database: 8 * 2 ** 20, other: 4 * 2 ** 30 };
const hashesInMemory = new LruCache<string, { readonly stamp: string; readonly hash: Promise<string> }>(50_000);

/** Converts to milliseconds exactly as Node's `mtimeMs` does, since results store these times. */
const msOf = (ns: bigint): number => Number(ns / 1_000_000_000n) * 1000 + Number(ns % 1_000_000_000n) / 1e6;

const stampOf = ({ ino, size, mtimeMs, ctimeMs }: Stats): string => `${ino} ${size} ${mtimeMs} ${ctimeMs}`;

/** Checks that a file's stamp can be trusted. File times move in steps, so a fresh file can change and keep them. */
const isStampReliable = ({ ctimeMs }: Stats): boolean => Date.now() - ctimeMs > (ctimeMs % 1000 === 0 ? 2000 : 20);

async function hashLargeFile(path: string, stats: Stats): Promise<string> {
  const [stamp, wasReliable, hash] = [stampOf(stats), isStampReliable(stats), createHash("sha256")];
  // A stream allocates a whole chunk for each read, which for many small files keeps the garbage collector busy.
  if (stats.size <= chunkBytes) hash.update(readFileSync(path));
  else for await (const chunk of createReadStream(path, { highWaterMark: chunkBytes })) hash.update(chunk);
  const text = hash.digest("hex").slice(0, 16);
  if (wasReliable) cacheHash(path, stamp, text);
  return text;
}

async function hashFile(path: string, stats: Stats): Promise<string> {
  try {
    if (stats.size < cachedBytesLeast) return digest(readFileSync(path));
    return cachedHash(path, stampOf(stats)) ?? (await hashLargeFile(path, stats));
  } catch {
    return unknownHash;
  }
}

function hashOf(path: string, stats: Stats): Promise<string> {
  const [stamp, known] = [stampOf(stats), hashesInMemory.get(path)];
  if (known?.stamp === stamp) return known.hash;
  const hash = hashFile(path, stats);
  if (isStampReliable(stats)) hashesInMemory.set(path, { stamp, hash });
  void hash.then((text) => text === unknownHash && hashesInMemory.delete(path));
  return hash;
}

/** Returns a traced file's hash, or the stamp that replaces it, if the file need not be read. */
function hashWithoutReading(path: string, stats: Stats): string | undefined {
  if (stats.size < cachedBytesLeast) return undefined;
  const isUnhashed =
    stats.size > hashedBytesMax.other || (stats.size > hashedBytesMax.database && isDatabaseFile(path));
  return isUnhashed ? stampAt(path) : cachedHash(path, stampOf(stats));
}

/** Returns the stamps of a database's write-ahead log, which may hold its latest commits. */
function walStamps(path: string): string {
  const stamps = isDatabaseFile(path) ? [`${path}-wal`, `${path}.wal`].map(stampAt) : [];
  return stamps.filter((stamp) => /^[1-9]/.test(stamp)).join();
}

async function filesAt(dir: string, pattern: string): Promise<[string, Stats][]> {
  const stats = statOf(resolve(dir, pattern));
  if (stats?.isFile()) return [[pattern, stats]];
  const { filesIn, matchFiles } = await import("./glob.js");
  // A folder's own name may hold glob characters.
  const paths = stats?.isDirectory()
    ? filesIn(resolve(dir, pattern)).map((path) => (pattern === "." ? path : `${pattern}/${path}`))
    : matchFiles(dir, [pattern]);
  return paths.flatMap((path): [string, Stats][] => {
    const found = statOf(resolve(dir, path));
    return found?.isFile() ? [[path, found]] : [];
  });
}

export const matchesNothing = async (dir: string, pattern: string): Promise<boolean> =>
  (await filesAt(dir, pattern)).length === 0;

export const systemDisk: Disk = {
  host: hostname(),
  async hashes(dir, pattern) {
    const hashes: [string, string][] = [];
    for (const [path, stats] of await filesAt(dir, pattern))
      hashes.push([path, await hashOf(resolve(dir, path), stats)]);
    return Object.fromEntries(hashes);
  },
  async stamp(dir, pattern) {
    return digest(JSON.stringify((await filesAt(dir, pattern)).map(([path, stats]) => [path, stampOf(stats)])));
  },
  stat(path) {
    const stats = preciseStat(path);
    if (!stats?.isFile() && !stats?.isDirectory()) return undefined;
    const [size, modifiedMs, changedMs] = [Number(stats.size), msOf(stats.mtimeNs), msOf(stats.ctimeNs)];
    return { isFolder: stats.isDirectory(), size, modifiedMs, changedMs, stamp: traceStamp(stats) };
  },
  async hash(path) {
    const stats = statOf(path);
    if (!stats?.isFile()) return undefined;
    if (path.endsWith(".env")) return tryOr(() => hashOfContent(path, readFileSync(path)), undefined);
    const hash = hashWithoutReading(path, stats) ?? (await hashOf(path, stats));
    return hash === unknownHash ? undefined : hash + walStamps(path);
  },
  read: (path) => tryOr(() => readFileSync(path), undefined),
  realPath: realPathOf,
  knownHash(path) {
    const stats = statOf(path);
    const hash = stats?.isFile() ? hashWithoutReading(path, stats) : undefined;
    return hash && hash + walStamps(path);
  },
  async match(dir, globs, reach) {
    const { matchExactly, matchFiles } = await import("./glob.js");
    return reach === "folders" ? matchFiles(dir, globs) : matchExactly(dir, globs, reach);
  },
  matcher: (glob, options) => (createRequire(import.meta.url)("picomatch") as Disk["matcher"])(glob, options),
  isTracked: async (path) => (await import("./git.js")).isTracked(path),
  scan: async (subject) => (await import("./tracing/scan.js")).scan(subject),
};
