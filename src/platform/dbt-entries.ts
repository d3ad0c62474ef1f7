// Adds hashes of the entries of dbt's YAML files to a `Disk`, which hashes only whole files.

import { readFileSync } from "node:fs";
import { posix, resolve } from "node:path";
import { splitEntryPath } from "../core/dbt/entry-paths.js";
import type { YamlTable } from "../core/dbt/yaml.js";
import type { Disk } from "../core/platform.js";
import { digest, unknownHash } from "../core/staleness/fingerprint.js";
import { pushTo } from "../util/collections/get-or-create.js";
import { LruCache } from "../util/collections/lru-cache.js";
import { decodeText } from "../util/encoding.js";
import { pathKind } from "./folders.js";

interface YamlFile {
  readonly path: string;
  readonly hash: string;
  /** The parsed file. It is absent if the file is not valid YAML. */
  readonly document: YamlTable | undefined;
}

const parsedBytesMax = 32 * 2 ** 20;
/** Recently parsed files, by the hash of their content. */
const parsed = new LruCache<string, Omit<YamlFile, "path">>(parsedBytesMax);

async function parse(file: string): Promise<Omit<YamlFile, "path">> {
  const { parseYaml } = await import("../core/dbt/yaml.js");
  try {
    const bytes = readFileSync(file);
    const content = { hash: digest(bytes), document: parseYaml(decodeText(bytes)) };
    parsed.set(content.hash, content, bytes.length);
    return content;
  } catch {
    return { hash: unknownHash, document: undefined };
  }
}

/** Returns the hashes of the whole YAML files at `path`, which is a file or a folder. */
export async function yamlFilesAt(disk: Disk, dir: string, path: string): Promise<[string, string][]> {
  if (pathKind(resolve(dir, path)) !== "folder") return Object.entries(await disk.hashes(dir, path));
  const found = await disk.hashes(resolve(dir, path), "**/*.{yml,yaml}");
  return Object.entries(found).map(([file, hash]) => [posix.join(path, file), hash]);
}

/** Returns the hashes of some entries. It uses an index, since a project may have a file for each model. */
type Hasher = (entries: readonly string[]) => Record<string, string>;

async function hasherFor(disk: Disk, dir: string, location: string): Promise<Hasher> {
  const { entryIn, subjectsIn, subjectsOf } = await import("../core/dbt/yaml.js");
  const files: YamlFile[] = [];
  for (const [path, hash] of await yamlFilesAt(disk, dir, location))
    files.push({ path, ...(parsed.get(hash) ?? (await parse(resolve(dir, path)))) });
  const broken = Object.fromEntries(files.flatMap(({ path, hash, document }) => (document ? [] : [[path, hash]])));
  const bySubject = new Map<string, YamlFile[]>();
  for (const file of files)
    for (const subject of new Set(subjectsIn(file.document ?? {}))) pushTo(bySubject, subject, file);
  const isOneFile = files[0]?.path === location;
  const holding = (entry: string): YamlFile[] =>
    isOneFile || entry === "all" ? files : subjectsOf(entry).flatMap((subject) => bySubject.get(subject) ?? []);
  return (entries) => {
    const hashes: Record<string, string> = { ...broken };
    for (const entry of entries)
      for (const { path, document } of holding(entry)) {
        const value = document && entryIn(path, document, entry);
        if (value && (value.length > 0 || isOneFile)) hashes[`${path}#${entry}`] = digest(JSON.stringify(value));
      }
    return hashes;
  };
}

/** Returns a disk that also hashes entry paths. With the cache `listed`, each folder is searched only once. */
export function withEntries(disk: Disk, listed?: Map<string, Promise<Hasher>>): Disk {
  return {
    ...disk,
    snapshot: () => withEntries(disk, new Map()),
    async hashes(dir, pattern) {
      const wanted = splitEntryPath(pattern);
      if (!wanted || pathKind(resolve(dir, pattern))) return disk.hashes(dir, pattern);
      const key = `${dir}\0${wanted.path}`;
      const hasher = listed?.get(key) ?? hasherFor(disk, dir, wanted.path);
      listed?.set(key, hasher);
      return (await hasher)(wanted.entries);
    },
  };
}
