// Finds and reads the files that a graph ships.
import { readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type GlobOptions, globSync } from "tinyglobby";
import { messageOf, UserError } from "../model/errors.js";
import { sha256 } from "../model/ids.js";
import { formatBytes, limits } from "../model/limits.js";
import { quote } from "../model/text.js";
import { packFiles } from "./archive.js";
import { type Definition, withShipped } from "./definition.js";

/** What running the graph leaves behind must not change its definition. */
const byproducts = ["**/__pycache__/**", "**/freshet.db*"];

/** Sorted. A folder's name stands for all that it holds, and a name that starts with a dot only matches if written so. */
export function matchFiles(dir: string, patterns: readonly string[], options?: GlobOptions): string[] {
  return globSync(patterns, { cwd: dir, ignore: byproducts, ...options }).sort();
}

/** @throws UserError for a pattern that matches nothing, a file that cannot be read, or too much. */
export function ship(file: string, definition: Definition): Definition {
  const dir = dirname(resolve(file));
  const { files: patterns } = definition.graph;
  const refusal = (problem: string): UserError => new UserError(`${file}: "files" ${problem}`);
  const idle = patterns.find((pattern) => !pattern.startsWith("!") && matchFiles(dir, [pattern]).length === 0);
  if (idle !== undefined)
    throw refusal(`has ${quote(idle)}, which matches no file in ${dir}; correct it, or remove it`);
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
  return { ...withShipped(definition, sha256(files)), files };
}
