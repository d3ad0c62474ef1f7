// Hashes of files, by content. A file is read again only once its size or its times have changed.
import { createHash } from "node:crypto";
import { createReadStream, type Stats, statSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { digest, inDoubt } from "../model/fingerprint.js";
import { Recent } from "../model/recent.js";
import type { Disk } from "../model/world.js";

const rememberedMax = 50_000;
const remembered = new Recent<string, { readonly stamp: string; readonly hash: Promise<string> }>(rememberedMax);

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

const stampOf = ({ ino, size, mtimeMs, ctimeMs }: Stats): string => `${ino} ${size} ${mtimeMs} ${ctimeMs}`;

/** File times move in steps, so a file that was only just written can change again and keep them. */
const isSettled = ({ ctimeMs }: Stats): boolean => Date.now() - ctimeMs > (ctimeMs % 1000 === 0 ? 2000 : 20);

async function read(path: string): Promise<string> {
  const hash = createHash("sha256");
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 })) hash.update(chunk);
    return hash.digest("hex").slice(0, 16);
  } catch {
    remembered.delete(path);
    return inDoubt;
  }
}

function hashOf(path: string, stats: Stats): Promise<string> {
  const [stamp, known] = [stampOf(stats), remembered.get(path)];
  if (known?.stamp === stamp) return known.hash;
  const hash = read(path);
  if (isSettled(stats)) remembered.set(path, { stamp, hash }, 1);
  remembered.trim();
  return hash;
}

async function filesAt(dir: string, pattern: string): Promise<[string, Stats][]> {
  const stats = statOf(resolve(dir, pattern));
  if (stats?.isFile()) return [[pattern, stats]];
  const { filesIn, matchFiles } = await import("./patterns.js");
  // A folder's own name may hold what a pattern gives a meaning to.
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
};
