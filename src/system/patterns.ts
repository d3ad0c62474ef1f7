import { createRequire } from "node:module";
import type { GlobOptions } from "tinyglobby";

/** It is loaded at its first use, since most commands have no pattern. */
const library = (): typeof import("tinyglobby") => createRequire(import.meta.url)("tinyglobby");

export const escapePattern = (path: string): string => library().escapePath(path);

/** What running a graph leaves behind must not count as an edit of it. */
const byproducts = ["**/__pycache__/**", "**/freshet.db*"];

/** Sorted. A folder's name stands for all that it holds, and a name that starts with a dot only matches if written so. */
export function matchFiles(dir: string, patterns: readonly string[], options?: GlobOptions): string[] {
  return library()
    .globSync(patterns, {
      cwd: dir,
      ...options,
      ignore: [...byproducts, ...[options?.ignore ?? []].flat()],
    })
    .sort();
}

/** As a shell matches, but not within installed packages. A pattern that cannot be read matches nothing. */
export function matchExactly(dir: string, patterns: readonly string[]): string[] {
  // Left to itself, the library goes all the way down for a pattern with braces.
  const deep = Math.max(...patterns.map((each) => (each.includes("**") ? Infinity : each.split("/").length - 1)));
  try {
    return matchFiles(dir, patterns, { expandDirectories: false, deep, ignore: "**/node_modules/**" });
  } catch {
    return [];
  }
}

/** What tools keep for themselves, and secrets, whose rotation is no edit. */
const unread = ["**/{.git,.freshet,.venv,.*_cache,.ipynb_checkpoints}/**", "**/{.DS_Store,.env,.env.*,.*.sw?,.#*}"];

/** With the names that start with a dot. */
export const filesIn = (dir: string): string[] => matchFiles(dir, ["**"], { dot: true, ignore: unread });
