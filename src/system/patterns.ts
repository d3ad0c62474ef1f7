import { type GlobOptions, globSync } from "tinyglobby";

export { escapePath as escapePattern } from "tinyglobby";

/** What running a graph leaves behind must not count as an edit of it. */
const byproducts = ["**/__pycache__/**", "**/freshet.db*"];

/** Sorted. A folder's name stands for all that it holds, and a name that starts with a dot only matches if written so. */
export function matchFiles(dir: string, patterns: readonly string[], options?: GlobOptions): string[] {
  return globSync(patterns, {
    cwd: dir,
    ...options,
    ignore: [...byproducts, ...[options?.ignore ?? []].flat()],
  }).sort();
}

/** What tools keep for themselves, and secrets, whose rotation is no edit. */
const unread = ["**/{.git,.freshet,.venv,.*_cache,.ipynb_checkpoints}/**", "**/{.DS_Store,.env,.env.*,.*.sw?,.#*}"];

/** With the names that start with a dot. */
export const filesIn = (dir: string): string[] => matchFiles(dir, ["**"], { dot: true, ignore: unread });
