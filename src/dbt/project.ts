// Loads a project's manifest and selection, by running dbt or from a cache.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectFile } from "../model/dbt-yaml.js";
import { messageOf, UserError } from "../model/errors.js";
import type { Tree } from "./dependencies.js";
import { readManifest } from "./manifest.js";
import type { DbtOptions } from "./options.js";
import { packagesOf, type Vars } from "./packages.js";
import { parseKey } from "./parse-key.js";
import {
  commonFlags,
  dbtProgram,
  holdsSecret,
  keepNewest,
  keepParse,
  makeTarget,
  ownFolder,
  whyUnstarted,
} from "./program.js";
import { allSecrets, profileSecrets } from "./secrets.js";

export interface Project extends Tree {
  /** The ids that dbt selects. If this is absent, everything is selected. */
  readonly selected?: ReadonlySet<string> | undefined;
  readonly warning?: string;
}

export interface Parsing {
  readonly vars?: Vars;
  /** The vars of a sample partition. Their values are not in the cache key, so the cache does not expire with time. */
  readonly sample?: Vars;
  /** Allows a cached result, since dbt takes seconds to start and a script is loaded often. */
  readonly reuses?: boolean;
}

export const targetFlags = ({ target }: DbtOptions): string[] => (target ? ["--target", target] : []);

export const selectionFlags = ({ select, exclude }: DbtOptions): string[] => [
  ...(select ? ["--select", select] : []),
  ...(exclude ? ["--exclude", exclude] : []),
];

/** The size of the cache, which is enough for several graphs, targets and environments on one project. */
const answersKept = 8;

type Answer = Pick<Project, "manifest"> & { readonly ids: readonly string[] };

/** Reads a cached result. Returns undefined if there is none, as when another process has just removed it. */
function keptAnswer(folder: string): Answer | undefined {
  try {
    const ids = JSON.parse(readFileSync(join(folder, "ids.json"), "utf8"));
    return { manifest: readManifest(join(folder, "manifest.json")), ids };
  } catch {
    return undefined;
  }
}

function keepAnswer(target: string, folder: string, ids: readonly string[]): void {
  for (const name of readdirSync(target))
    if (name !== "manifest.json") rmSync(join(target, name), { recursive: true, force: true });
  writeFileSync(join(target, "ids.json"), JSON.stringify(ids));
  rmSync(folder, { recursive: true, force: true });
  try {
    renameSync(target, folder);
  } catch {
    // Another process has just cached the same result.
  }
}

/** Runs `dbt ls`, and returns its result or the reason why dbt did not start. `home` names a folder to cache it in. */
function askDbt(dir: string, flags: readonly string[], home: () => string | undefined): Answer | string {
  let target: string;
  try {
    target = makeTarget(dir);
  } catch (error) {
    return messageOf(error);
  }
  try {
    const listing = ["ls", "--quiet", "--log-format", "text", "--output", "json", "--output-keys", "unique_id"];
    const { error, status, stdout, stderr } = spawnSync(dbtProgram(), [...listing, ...flags, ...commonFlags(target)], {
      cwd: dir,
      encoding: "utf8",
      maxBuffer: 2 ** 28,
    });
    if (error) return whyUnstarted(error);
    const written = join(target, "manifest.json");
    const { secrets, unreadable } = profileSecrets(dir, []);
    if (status !== 0 || !existsSync(written)) {
      const told =
        unreadable ??
        allSecrets(dir)
          .mask(stdout + stderr)
          .trim()
          .slice(-2000);
      throw new UserError(`dbt cannot parse ${dir}; mend that, or name a manifest to take as it is:\n${told}`);
    }
    const ids = Array.from(stdout.matchAll(/"unique_id": ?("(?:[^"\\]|\\.)*")/g), ([, id = ""]) => JSON.parse(id));
    const answer = { manifest: readManifest(written), ids };
    keepParse(dir, target, secrets);
    const folder = home();
    if (folder && !holdsSecret(written, secrets)) keepAnswer(target, folder, ids);
    keepNewest(dir, "parse-", answersKept);
    return answer;
  } finally {
    rmSync(target, { recursive: true, force: true });
  }
}

/** Loads the project in `dir`. If `manifest` is given, that file is used and dbt does not run. */
export function loadProject(
  dir: string,
  options: DbtOptions,
  manifest?: string,
  { vars = {}, sample = {}, reuses = false }: Parsing = {},
): Project {
  if (!existsSync(join(dir, projectFile)))
    throw new UserError(`there is no ${projectFile} in ${dir}; name the folder of a dbt project`);
  const [selection, packages] = [selectionFlags(options), packagesOf(dir, vars)];
  if (manifest !== undefined) {
    if (selection.length > 0)
      throw new UserError("only dbt can work out a selection, from the project itself; leave out the manifest");
    return { dir, packages, manifest: readManifest(manifest) };
  }
  const choice = [...selection, ...targetFlags(options)];
  const flags = [...choice, "--vars", JSON.stringify({ ...sample, ...vars })];
  const question = [...choice, JSON.stringify([Object.keys(sample), vars])];
  const home = (): string => join(ownFolder(dir), `parse-${parseKey(dir, packages, question)}`);
  const folder = home();
  // These selectors depend on another run's files, which the cache key does not cover.
  const mayKeep = !selection.some((flag) => /\b(state|result|source_status):/.test(flag));
  const asked =
    (reuses && keptAnswer(folder)) ||
    // If the project was edited while dbt read it, the result may match neither version, so it is not cached.
    askDbt(dir, flags, () => (mayKeep && home() === folder ? folder : undefined));
  const answer = typeof asked === "string" ? keptAnswer(folder) : asked;
  if (answer)
    return {
      dir,
      packages,
      manifest: answer.manifest,
      selected: selection.length > 0 ? new Set(answer.ids) : undefined,
    };

  if (choice.length > 0) throw new UserError(`a selection or a target needs dbt, and freshet ${asked}`);
  const usual = join(dir, "target/manifest.json");
  if (!existsSync(usual)) throw new UserError(`there is no manifest at ${usual}, and freshet ${asked}`);
  const warning = `${usual} may be for another target, or older than the project's files, and freshet ${asked}`;
  return { dir, packages, manifest: readManifest(usual), warning };
}
