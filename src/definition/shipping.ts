import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { splitEntryPath } from "../core/dbt/entry-paths.js";
import { formatBytes, limits } from "../core/limits.js";
import type { Hashes } from "../core/records/records.js";
import { sha256 } from "../core/runs/ids.js";
import { fixedReads } from "../core/staleness/declared-files.js";
import { digest } from "../core/staleness/fingerprint.js";
import { withEntries, yamlFilesAt } from "../platform/dbt-entries.js";
import { systemDisk } from "../platform/disk.js";
import { matchFiles } from "../platform/glob.js";
import { messageOf, UserError } from "../util/errors.js";
import { quote } from "../util/text.js";
import { packFiles } from "./archive.js";
import { type Definition, withShipped } from "./definition.js";

/** Adds the shipped files to a definition. @throws UserError if they are missing, unreadable or too large. */
export async function attachShippedFiles(file: string, definition: Definition): Promise<Definition> {
  const dir = dirname(resolve(file));
  const { files: patterns } = definition.graph;
  const refusal = (problem: string): UserError => new UserError(`${file}: "files" ${problem}`);
  const unmatched = patterns.find((pattern) => !pattern.startsWith("!") && matchFiles(dir, [pattern]).length === 0);
  if (unmatched !== undefined)
    throw refusal(`has ${quote(unmatched)}, which matches no file in ${dir}; correct it, or remove it`);
  const paths = matchFiles(dir, patterns);
  const narrow = 'name fewer, or leave some out with "!PATTERN"; data belongs in graph.work';
  if (paths.length > limits.shippedFiles) {
    throw refusal(`matches ${paths.length} files, past the limit of ${limits.shippedFiles}; ${narrow}`);
  }
  let total = 0;
  const shipped = paths.map((path) => {
    try {
      const { size, mode } = statSync(join(dir, path));
      total += size;
      if (total <= limits.shippedBytes)
        return { path, isExecutable: (mode & 0o100) !== 0, bytes: readFileSync(join(dir, path)) };
    } catch (error) {
      throw refusal(`matches ${quote(path)}, which cannot be read: ${messageOf(error)}`);
    }
    throw refusal(`passes the limit of ${formatBytes(limits.shippedBytes)} at ${quote(path)}; ${narrow}`);
  });
  const files = packFiles(shipped);
  const byPath = new Map(shipped.map(({ path, bytes }) => [path, bytes]));
  const reads = new Map<string, Hashes>();
  const entries = withEntries(systemDisk, new Map());
  const isShipped = new Map<string, boolean>();
  for (const pattern of fixedReads(definition.graph, dir).keys()) {
    const entriesPath = splitEntryPath(pattern)?.path;
    if (entriesPath !== undefined) {
      // If all the YAML is shipped, even an entry's absence from it is fixed.
      if (!isShipped.has(entriesPath)) {
        const yaml = await yamlFilesAt(systemDisk, dir, entriesPath);
        const holdsSome = paths.some((path) => path === entriesPath || path.startsWith(`${entriesPath}/`));
        isShipped.set(entriesPath, holdsSome && yaml.every(([path]) => byPath.has(path)));
      }
      if (isShipped.get(entriesPath)) reads.set(pattern, await entries.hashes(dir, pattern));
      continue;
    }
    const read = Object.keys(await systemDisk.hashes(dir, pattern));
    if (read.length === 0 || read.some((path) => !byPath.has(path))) continue;
    reads.set(pattern, Object.fromEntries(read.map((path) => [path, digest(byPath.get(path) ?? "")])));
  }
  const own = paths.find((path) => path === basename(file));
  return { ...withShipped(definition, { hash: sha256(files), reads, own }), files };
}
