// Finding dbt, and giving each call of it a target folder of its own.
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, join, resolve } from "node:path";
import { codeOf, messageOf, UserError } from "../model/errors.js";
import type { Secrets } from "../model/secrets.js";
import { quote } from "../model/text.js";

export function dbtProgram(): string {
  const program = process.env.FRESHET_DBT || "dbt";
  // dbt starts in the project's folder, which may be another than ours.
  return program.includes("/") ? resolve(program) : program;
}

export function whyUnstarted(error: unknown): string {
  const reason = codeOf(error) === "ENOENT" ? "there is no such program" : messageOf(error);
  return `cannot start ${quote(dbtProgram())}: ${reason}; put dbt on PATH, or set FRESHET_DBT to its full path`;
}

/** Under `target`, which git ignores and `dbt clean` removes. */
export const ownFolder = (project: string): string => resolve(project, "target/freshet");

const parseCache = "partial_parse.msgpack";

/** Calls that shared a target would overwrite each other's results. Each starts from the latest parse. */
export function makeTarget(project: string): string {
  const own = ownFolder(project);
  try {
    mkdirSync(own, { recursive: true });
    const target = mkdtempSync(join(own, "call-"));
    if (existsSync(join(own, parseCache))) copyFileSync(join(own, parseCache), join(target, parseCache));
    return target;
  } catch (error) {
    throw new UserError(`cannot write to ${own} (${messageOf(error)}); dbt needs that folder`);
  }
}

/** dbt writes a secret into its files where that is part of a name, such as a database's. */
export const holdsSecret = (file: string, secrets: Secrets): boolean =>
  secrets.nameIn(readFileSync(file, "utf8")) !== undefined;

/** By a rename, so that no other call copies half of it. */
export function keepParse(project: string, target: string, secrets: Secrets): void {
  const [parse, kept] = [join(target, parseCache), join(ownFolder(project), parseCache)];
  if (!existsSync(parse)) return;
  if (holdsSecret(parse, secrets)) {
    for (const file of [parse, kept]) rmSync(file, { force: true });
    return;
  }
  // It holds the values of environment variables, and is about to leave the call's private folder.
  chmodSync(parse, 0o600);
  renameSync(parse, kept);
}

/** Removes the oldest of freshet's files and folders with a prefix, past `count`. Gives their names. */
export function keepNewest(project: string, prefix: string, count: number): string[] {
  const own = ownFolder(project);
  const madeAt = (name: string): number => statSync(join(own, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const names = readdirSync(own).filter((name) => name.startsWith(prefix));
  if (names.length <= count) return [];
  const dated = names.map((name) => ({ name, at: madeAt(name) })).sort((a, b) => b.at - a.at);
  const oldest = dated.slice(count).map(({ name }) => name);
  for (const name of oldest) rmSync(join(own, name), { recursive: true, force: true });
  return oldest;
}

const failuresKept = 1000;
const keptMark = "kept-";

/** dbt's messages name the SQL of what failed, so that stays where it is. The mark tells it from a call under way. */
export function keepCompiled(project: string, target: string, secrets: Secrets): void {
  for (const name of readdirSync(target))
    if (name !== "compiled" && name !== "run") rmSync(join(target, name), { recursive: true, force: true });
  for (const name of readdirSync(target, { recursive: true, encoding: "utf8" })) {
    const file = join(target, name);
    if (statSync(file).isFile() && holdsSecret(file, secrets))
      writeFileSync(file, secrets.mask(readFileSync(file, "utf8")));
  }
  writeFileSync(join(ownFolder(project), keptMark + basename(target)), "");
  for (const mark of keepNewest(project, keptMark, failuresKept))
    rmSync(join(ownFolder(project), mark.slice(keptMark.length)), { recursive: true, force: true });
}

/** On the command line, where they win over dbt's variables and the project's flags. */
export const commonFlags = (target: string): string[] => [
  ...["--project-dir", ".", "--target-path", target],
  ...["--write-json", "--no-use-colors"],
];
