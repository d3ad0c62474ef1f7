import { posix } from "node:path";
import { joinEntryPath } from "../../core/dbt/entry-paths.js";
import { limits } from "../../core/limits.js";
import type { DbtDependencies } from "../project/dependencies.js";
import { filesBelow, type Package, pathFrom } from "../project/packages.js";

/** Fits paths into a node's limit, by replacing the deepest ones with their folders. */
function fitPaths(paths: Iterable<string>, room: number): string[] {
  const depthOf = (path: string): number => path.split("/").length;
  let fitting = [...paths];
  while (fitting.length > Math.max(room, 2)) {
    const deepest = fitting.reduce((most, path) => Math.max(most, depthOf(path)), 0);
    fitting = [...new Set(fitting.map((path) => (depthOf(path) === deepest ? posix.dirname(path) : path)))];
  }
  return fitting;
}

/** Turns a node's dependencies into its `reads`. `from` is the project's folder, as the graph names it. */
export function readsOf({ files, entries }: DbtDependencies, from: string, patterns: readonly string[] = []): string[] {
  const named = Array.from(entries, ([place, names]) =>
    joinEntryPath({ path: pathFrom(from, place), entries: [...names].sort() }),
  );
  const whole = fitPaths(files, limits.paths - named.length - patterns.length).map((path) => pathFrom(from, path));
  return [...whole, ...named, ...patterns].sort();
}

/** Returns the `reads` of a node that builds everything. They also cover models and tests that are added later. */
export function readsOfAll(found: DbtDependencies, from: string, dir: string, root: Package): string[] {
  const folders = root.folders("model-paths", "seed-paths", "snapshot-paths", "test-paths", "function-paths");
  const isCovered = (path: string): boolean => folders.some((folder) => `${path}/`.startsWith(`${folder}/`));
  const files = new Set([...found.files].filter((file) => !isCovered(file) || !/\.(sql|py|csv)$/.test(file)));
  const entries = new Map([...found.entries.keys(), ...folders].map((place) => [place, new Set(["all"])]));
  const patterns = folders
    .filter((folder) => filesBelow(dir, folder).some((file) => /\.(sql|py|csv)$/.test(file)))
    .map((folder) => `${pathFrom(from, folder).replace(/[()[\]{}*?|]/g, "\\$&")}/**/*.{sql,py,csv}`);
  return readsOf({ ...found, files, entries }, from, patterns);
}
