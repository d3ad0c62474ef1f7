// Reads `--env-file`. Node's own parser differs between releases, cuts a value at any #, and silently skips bad lines.
import { readFileSync, statSync } from "node:fs";
import { DefinitionError } from "../definition/diagnostics.js";
import { decodeSource } from "../definition/source-text.js";
import { errorCode, messageOf, UserError } from "../util/errors.js";

const ignored = /[ \t]*(?:#[^\n]*)?(?:\n|$)/y;
const nameAndSign = /[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.]*)[ \t]*=/y;
const singleQuoted = /[ \t]*'([^']*)'/y;
const opensDouble = /[ \t]*"/y;
const inDouble = /[^"\\]+|\\[\s\S]/y;
const closesDouble = /"/y;
const bare = /(?![ \t]*["'])[^\n]*/y;
const escapes: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };

/** Parses an env file. @throws UserError, which names the line but never quotes it, since it may hold a secret. */
export function parseEnvFile(file: string, text: string): Map<string, string> {
  const variables = new Map<string, string>();
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    at += match?.[0].length ?? 0;
    return match;
  };
  const takeValue = (): string | undefined => {
    if (!take(opensDouble))
      return (
        take(singleQuoted)?.[1] ??
        take(bare)?.[0]
          .replace(/[ \t]#.*/s, "")
          .trim()
      );
    const start = at;
    // Match piece by piece, since one pattern for a whole long value overflows the stack.
    while (take(inDouble));
    const written = text.slice(start, at);
    return take(closesDouble) ? written.replace(/\\([nrt"\\$])/g, (_, letter) => escapes[letter] ?? letter) : undefined;
  };
  while (at < text.length) {
    if (take(ignored)) continue;
    const start = at;
    const lineError = (problem: string) =>
      new UserError(`${file}:${text.slice(0, start).split("\n").length}: ${problem}`);
    const name = take(nameAndSign)?.[1];
    if (name === undefined) throw lineError("write NAME=VALUE, or start a comment with #");
    const value = takeValue();
    if (value === undefined || !take(ignored))
      throw lineError(`the value of ${name} must end with the quote that it starts with`);
    if (value.includes("\0")) throw lineError(`the value of ${name} holds a NUL character, which no variable can`);
    variables.set(name, value);
  }
  return variables;
}

function readText(file: string): string {
  try {
    // Node also reads this flag's files before freshet starts, which leaves a pipe empty.
    if (statSync(file).isFIFO()) throw new Error("it is a pipe; write it to a file, or export the variables");
    return decodeSource(file, readFileSync(file)).text;
  } catch (error) {
    if (error instanceof DefinitionError) throw error;
    const reason = errorCode(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UserError(`cannot read --env-file ${file}: ${reason}`);
  }
}

/** Adds the files' variables to `env`. A later file overrides an earlier one, but never a variable that is set. */
export function loadEnvFiles(files: readonly string[], env: NodeJS.ProcessEnv): void {
  const variables = new Map(files.flatMap((file) => [...parseEnvFile(file, readText(file))]));
  for (const [name, value] of variables) env[name] ??= value;
}
