// Tells whether a partition's own data file has changed since the baseline. Its time alone cannot, because a new checkout
// or a copy gives each file a new one.

import type { Disk } from "../../core/platform.js";
import type { Directories, Hashes } from "../../core/records/records.js";
import { nameIn, pathOfName } from "../../core/staleness/file-names.js";
import type { NodeFiles } from "./baseline.js";

/** The most that is hashed for one node. That covers the data in a repository, and keeps a migration from reading a lake. */
const most = { files: 5000, bytes: 256 * 2 ** 20 };

export async function hashGuessed(
  disk: Disk,
  guesses: NodeFiles["guesses"],
  dirs: Directories,
): Promise<Hashes | undefined> {
  const hashes: [name: string, hash: string][] = [];
  let bytes = 0;
  for (const { folder, pattern } of guesses)
    for (const file of await disk.match(pathOfName(folder, dirs), [pattern])) {
      const name = nameIn(folder, file);
      const path = pathOfName(name, dirs);
      bytes += disk.stat(path)?.size ?? 0;
      if (bytes > most.bytes || hashes.length === most.files) return Object.fromEntries(hashes);
      const hash = await disk.hash(path);
      if (hash !== undefined) hashes.push([name, hash]);
    }
  return hashes.length > 0 ? Object.fromEntries(hashes) : undefined;
}

/** A file that the baseline has no hash of is judged by its time. */
export async function isWrittenSince(
  disk: Disk,
  name: string,
  { at_ms, guessed }: NodeFiles,
  dirs: Directories,
): Promise<boolean> {
  const path = pathOfName(name, dirs);
  if ((disk.stat(path)?.modifiedMs ?? 0) <= at_ms) return false;
  return guessed?.[name] === undefined || guessed[name] !== (await disk.hash(path));
}
