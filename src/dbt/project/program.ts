// Finds the dbt program, and manages the target folders of its calls.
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
import type { Secrets } from "../../core/secrets/secrets.js";
import { errorCode, messageOf, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";

export function dbtProgram(): string {
  const program = process.env.FRESHET_DBT || "dbt";
  // A relative path must be resolved here, since dbt starts in the project's folder.
  return program.includes("/") ? resolve(program) : program;
}

export function startFailure(error: unknown): string {
  const reason = errorCode(error) === "ENOENT" ? "there is no such program" : messageOf(error);
  return `cannot start ${quote(dbtProgram())}: ${reason}; put dbt on PATH, or set FRESHET_DBT to its full path`;
}

/** Returns freshet's folder in a project. It is under `target`, which git ignores and `dbt clean` removes. */
export const freshetFolder = (project: string): string => resolve(project, "target/freshet");

const parseCache = "partial_parse.msgpack";

/** Creates a call's own target folder, with the latest parse cache. In a shared one, calls overwrite results. */
export function createTarget(project: string): string {
  const own = freshetFolder(project);
  try {
    mkdirSync(own, { recursive: true });
    const target = mkdtempSync(join(own, "call-"));
    if (existsSync(join(own, parseCache))) copyFileSync(join(own, parseCache), join(target, parseCache));
    return target;
  } catch (error) {
    throw new UserError(`cannot write to ${own} (${messageOf(error)}); dbt needs that folder`);
  }
}

/** Checks whether a file contains a secret. dbt writes one that is part of a name, such as a database's. */
export const holdsSecret = (file: string, secrets: Secrets): boolean =>
  secrets.nameIn(readFileSync(file, "utf8")) !== undefined;

/** Saves a call's parse cache for later calls, with a rename so that none copies half of it. */
export function saveParseCache(project: string, target: string, secrets: Secrets): void {
  const [parse, kept] = [join(target, parseCache), join(freshetFolder(project), parseCache)];
  if (!existsSync(parse)) return;
  if (holdsSecret(parse, secrets)) {
    for (const file of [parse, kept]) rmSync(file, { force: true });
    return;
  }
  // The cache holds the values of environment variables, and is about to leave the call's private folder.
  chmodSync(parse, 0o600);
  renameSync(parse, kept);
}

/** Removes all but the newest `count` of freshet's files and folders with a prefix. Returns the removed names. */
export function keepNewest(project: string, prefix: string, count: number): string[] {
  const own = freshetFolder(project);
  const modifiedAt = (name: string): number => statSync(join(own, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const names = readdirSync(own).filter((name) => name.startsWith(prefix));
  if (names.length <= count) return [];
  const dated = names.map((name) => ({ name, at: modifiedAt(name) })).sort((a, b) => b.at - a.at);
  const oldest = dated.slice(count).map(({ name }) => name);
  for (const name of oldest) rmSync(join(own, name), { recursive: true, force: true });
  return oldest;
}

const failuresKept = 1000;
const keptMark = "kept-";

/** Keeps a call's compiled SQL, since dbt's messages name it. A marker file shows that the call has finished. */
export function keepCompiled(project: string, target: string, secrets: Secrets): void {
  for (const name of readdirSync(target))
    if (name !== "compiled" && name !== "run") rmSync(join(target, name), { recursive: true, force: true });
  for (const name of readdirSync(target, { recursive: true, encoding: "utf8" })) {
    const file = join(target, name);
    if (statSync(file).isFile() && holdsSecret(file, secrets))
      writeFileSync(file, secrets.mask(readFileSync(file, "utf8")));
  }
  writeFileSync(join(freshetFolder(project), keptMark + basename(target)), "");
  for (const mark of keepNewest(project, keptMark, failuresKept))
    rmSync(join(freshetFolder(project), mark.slice(keptMark.length)), { recursive: true, force: true });
}

/** Returns the flags of every call, which override dbt's variables and the project's flags. */
export const commonFlags = (target: string): string[] => [
  ...["--project-dir", ".", "--target-path", target],
  ...["--write-json", "--no-use-colors"],
];
