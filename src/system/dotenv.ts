// Programs often load a `.env` file by themselves, and its secrets are then theirs to leak.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { decodeText } from "../model/encoding.js";
import type { Environment } from "../model/world.js";

const names = [".env", ".env.local"];
/** So that a run of many small tasks does not look for each. */
const keptMs = 1000;
const seen = new Map<string, { readonly atMs: number; readonly text: string; readonly env: Environment | undefined }>();

function textOf(path: string): string {
  try {
    // A virtual environment may have this name, and a password manager's pipe.
    return statSync(path, { throwIfNoEntry: false })?.isFile() ? decodeText(readFileSync(path)) : "";
  } catch {
    // A task cannot read it either.
    return "";
  }
}

/** It gives the same object for as long as the files stay the same. */
export function dotenvIn(folder: string): Environment | undefined {
  const [last, atMs] = [seen.get(folder), performance.now()];
  if (last && atMs - last.atMs < keptMs) return last.env;
  const texts = names.map((name) => textOf(join(folder, name)));
  const text = texts.join("");
  const env = last?.text === text ? last.env : text === "" ? undefined : Object.assign({}, ...texts.map(parseEnv));
  seen.set(folder, { atMs, text, env });
  return env;
}
