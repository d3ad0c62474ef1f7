// Programs often load a `.env` file by themselves, and its secrets are then theirs to leak.
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseEnv } from "node:util";
import { decodeText } from "../model/encoding.js";
import type { Pairs } from "../model/params.js";

const names = [".env", ".env.local", ".env.prod", ".env.production"];
/** So that a run of many small tasks does not look for each. */
const keptMs = 1000;
const foldersMax = 1000;
const none: Pairs<string> = [];
const seen = new Map<string, { readonly atMs: number; readonly text: string; readonly pairs: Pairs<string> }>();

function textOf(path: string): string {
  try {
    // A virtual environment may have this name, and a password manager's pipe.
    return statSync(path, { throwIfNoEntry: false })?.isFile() ? decodeText(readFileSync(path)) : "";
  } catch {
    // A task cannot read it either.
    return "";
  }
}

/** Python's dotenv looks in the folders above too. */
function textsFrom(folder: string): string[] {
  const above = dirname(folder) === folder ? [] : textsFrom(dirname(folder));
  return [...names.map((name) => textOf(join(folder, name))), ...above];
}

/** It gives the same array for as long as the files stay the same. */
export function dotenvIn(folder: string): Pairs<string> {
  const [last, atMs] = [seen.get(folder), performance.now()];
  if (last && atMs - last.atMs < keptMs) return last.pairs;
  const texts = textsFrom(folder);
  const text = texts.join("");
  const parse = (): Pairs<string> => texts.flatMap((each) => Object.entries(parseEnv(each) as Record<string, string>));
  const pairs = last?.text === text ? last.pairs : text === "" ? none : parse();
  if (seen.size > foldersMax) seen.clear();
  seen.set(folder, { atMs, text, pairs });
  return pairs;
}
