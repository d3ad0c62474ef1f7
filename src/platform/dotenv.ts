// Reads the `.env` files that programs often load by themselves, so that their secrets can be masked.

import { dirname, join } from "node:path";
import { parseEnv } from "node:util";
import type { Pairs } from "../core/graph/table.js";
import { parseEnvFile } from "../util/env-file.js";
import { statOf, textForTask } from "./folders.js";

const names = [".env", ".env.local", ".env.prod", ".env.production"];
/** How long a result is reused, so that many small tasks do not each look for the files. */
const keptMs = 1000;
const foldersMax = 1000;
const none: Pairs<string> = [];
const seen = new Map<string, { readonly atMs: number; readonly text: string; readonly pairs: Pairs<string> }>();

/** Reads a path only if it is a file, since a virtual environment or a password manager's pipe may be `.env`. */
const readIfFile = (path: string): string => (statOf(path)?.isFile() ? textForTask(path) : "");

/** Reads the files in a folder and in those above it, as Python's dotenv does. */
function textsFrom(folder: string): string[] {
  const above = dirname(folder) === folder ? [] : textsFrom(dirname(folder));
  return [...names.map((name) => readIfFile(join(folder, name))), ...above];
}

/** Parses a file both ways, since a Node program sees a value only up to a #, and a shell or Python sees all of it. */
const readingsOf = (text: string): Pairs<string> => [
  ...parseEnvFile(text),
  ...Object.entries(parseEnv(text) as Record<string, string>),
];

/**
 * Returns the variables that apply in a folder. The array is the same for as long as the files are.
 * @throws TaskError for a file whose secrets cannot be read, and so could not be masked.
 */
export function dotenvIn(folder: string): Pairs<string> {
  const [last, atMs] = [seen.get(folder), performance.now()];
  if (last && atMs - last.atMs < keptMs) return last.pairs;
  const texts = textsFrom(folder);
  const text = texts.join("");
  const pairs = last?.text === text ? last.pairs : text === "" ? none : texts.flatMap(readingsOf);
  if (seen.size > foldersMax) seen.clear();
  seen.set(folder, { atMs, text, pairs });
  return pairs;
}
