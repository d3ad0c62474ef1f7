import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectFile } from "../../core/dbt/yaml.js";
import type { Vars } from "../../core/graph/vars.js";
import { messageOf, UserError } from "../../util/errors.js";
import type { ProjectTree } from "../project/dependencies.js";
import { readManifest } from "../project/manifest.js";
import { packagesOf } from "../project/packages.js";
import {
  commonFlags,
  createTarget,
  dbtProgram,
  freshetFolder,
  holdsSecret,
  keepNewest,
  saveParseCache,
  startFailure,
} from "../project/program.js";
import { allSecrets, profileSecrets } from "../project/secrets.js";
import { parseCacheKey } from "./cache-key.js";
import type { DbtOptions } from "./options.js";

export interface Project extends ProjectTree {
  /** The ids that dbt selects, or undefined for all. */
  readonly selected?: ReadonlySet<string>;
  readonly warning?: string;
}

export interface ParseOptions {
  readonly vars?: Vars;
  /** The vars of a sample partition. Their values are not in the cache key, or it would change every period. */
  readonly sample?: Vars;
  /** Allows a cached result, since dbt takes seconds to start and a TypeScript graph is loaded often. */
  readonly usesCache?: boolean;
}

export const targetFlags = ({ target }: DbtOptions): string[] => (target ? ["--target", target] : []);

export const selectionFlags = ({ select, exclude }: DbtOptions): string[] => [
  ...(select ? ["--select", select] : []),
  ...(exclude ? ["--exclude", exclude] : []),
];

/** The size of the cache: enough for several graphs, targets and environments on one project. */
const listingsKept = 8;

type Listing = Pick<Project, "manifest"> & { readonly ids: readonly string[] };

/** Reads a cached result, if there is one. Another process may remove it at any time. */
function readCached(folder: string): Listing | undefined {
  try {
    const ids = JSON.parse(readFileSync(join(folder, "ids.json"), "utf8"));
    return { manifest: readManifest(join(folder, "manifest.json")), ids };
  } catch {
    return undefined;
  }
}

function writeCached(target: string, folder: string, ids: readonly string[]): void {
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

/** Runs `dbt ls`, and returns its result or why dbt did not start. `cacheFolder` says where to cache it. */
function listWithDbt(dir: string, flags: readonly string[], cacheFolder: () => string | undefined): Listing | string {
  let target: string;
  try {
    target = createTarget(dir);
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
    if (error) return startFailure(error);
    const written = join(target, "manifest.json");
    const { secrets, unreadable } = profileSecrets(dir, []);
    if (status !== 0 || !existsSync(written)) {
      const printed = allSecrets(dir).mask(stdout + stderr);
      const reason = unreadable ?? printed.trim().slice(-2000);
      throw new UserError(`dbt cannot parse ${dir}; fix the project, or name an existing manifest to use:\n${reason}`);
    }
    const ids = Array.from(stdout.matchAll(/"unique_id": ?("(?:[^"\\]|\\.)*")/g), ([, id = ""]) => JSON.parse(id));
    const result = { manifest: readManifest(written), ids };
    saveParseCache(dir, target, secrets);
    const folder = cacheFolder();
    if (folder && !holdsSecret(written, secrets)) writeCached(target, folder, ids);
    keepNewest(dir, "parse-", listingsKept);
    return result;
  } finally {
    rmSync(target, { recursive: true, force: true });
  }
}

/** Loads a project's manifest and selection: from the `manifest` file if given, or else from dbt or a cache. */
export function loadProject(
  dir: string,
  options: DbtOptions,
  manifest?: string,
  { vars = {}, sample = {}, usesCache: reuses = false }: ParseOptions = {},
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
  const cacheInputs = [...choice, JSON.stringify([Object.keys(sample), vars])];
  const cacheFolder = (): string => join(freshetFolder(dir), `parse-${parseCacheKey(dir, packages, cacheInputs)}`);
  const folder = cacheFolder();
  // These selectors depend on another run's files, which the cache key does not cover.
  const isCacheable = !selection.some((flag) => /\b(state|result|source_status):/.test(flag));
  const attempt =
    (reuses && readCached(folder)) ||
    // If the project was edited while dbt read it, the result may match neither version, so it is not cached.
    listWithDbt(dir, flags, () => (isCacheable && cacheFolder() === folder ? folder : undefined));
  const result = typeof attempt === "string" ? readCached(folder) : attempt;
  const selected = result && selection.length > 0 ? new Set(result.ids) : undefined;
  if (result) return { dir, packages, manifest: result.manifest, selected };
  if (choice.length > 0) throw new UserError(`a selection or a target needs dbt, and freshet ${attempt}`);
  const usual = join(dir, "target/manifest.json");
  if (!existsSync(usual)) throw new UserError(`there is no manifest at ${usual}, and freshet ${attempt}`);
  const warning = `${usual} may be for another target, or older than the project's files, and freshet ${attempt}`;
  return { dir, packages, manifest: readManifest(usual), warning };
}
