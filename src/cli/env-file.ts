import { readFileSync, statSync } from "node:fs";
import { decodeText, utf16Refusal } from "../util/encoding.js";
import { parseEnvFile } from "../util/env-file.js";
import { errorCode, messageOf, UserError } from "../util/errors.js";
import { tryOr } from "../util/try-or.js";

function readBytes(file: string): Buffer {
  try {
    // Node also reads this flag's files before freshet starts, which leaves a pipe empty.
    if (statSync(file).isFIFO()) throw new Error("it is a pipe; write it to a file, or export the variables");
    return readFileSync(file);
  } catch (error) {
    const reason = errorCode(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UserError(`cannot read --env-file ${file}: ${reason}`);
  }
}

/** Parses an env file. @throws UserError, which never quotes a bad line, since it may contain a secret. */
export function readEnvFile(file: string, bytes: Uint8Array): [string, string][] {
  const refuse = (line: number, problem: string): never => {
    throw new UserError(`${file}:${line}: ${problem}`);
  };
  const refusal = utf16Refusal(file, bytes);
  if (refusal) throw new UserError(refusal);
  const text = decodeText(bytes);
  if (!tryOr(() => decodeText(bytes, { fatal: true }) === text, false))
    refuse(text.slice(0, text.indexOf("\ufffd")).split("\n").length, "the file is not UTF-8 text; save it as UTF-8");
  return parseEnvFile(text, refuse);
}

/** Adds the files' variables to `env`. A later file overrides an earlier one, but never a variable that is set. */
export function loadEnvFiles(files: readonly string[], env: NodeJS.ProcessEnv): void {
  const variables = new Map(files.flatMap((file) => readEnvFile(file, readBytes(file))));
  for (const [name, value] of variables) env[name] ??= value;
}
