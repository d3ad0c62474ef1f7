// From a project's folder to its manifest and selection. dbt takes seconds to start, so it is asked only after an edit.
import { spawnSync } from "node:child_process";
import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { UserError } from "../model/errors.js";
import { sha256 } from "../model/ids.js";
import { type Manifest, readManifest } from "./manifest.js";
import type { DbtOptions } from "./options.js";
import { commonFlags, dbtProgram, keepParse, makeTarget, ownFolder, whyUnstarted } from "./program.js";

export interface Project {
  readonly dir: string;
  readonly manifest: Manifest;
  /** The ids that dbt selects. Without it, all. */
  readonly selected?: ReadonlySet<string> | undefined;
  readonly warning?: string;
}

export const targetFlags = ({ target }: DbtOptions): string[] => (target ? ["--target", target] : []);

export const selectionFlags = ({ select, exclude }: DbtOptions): string[] => [
  ...(select ? ["--select", select] : []),
  ...(exclude ? ["--exclude", exclude] : []),
];

const changedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** The newest edit of what dbt parses. A subfolder's own time tells of a file that went. */
function editedAt(dir: string): number {
  const folders = [dir];
  let newest = 0;
  for (const folder of folders) {
    const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !name.startsWith("."));
    if (entries.some(({ name }) => name === "pyvenv.cfg")) continue;
    if (folder !== dir) newest = Math.max(newest, changedAt(folder));
    for (const entry of entries) {
      const path = join(folder, entry.name);
      if (!entry.isDirectory()) {
        if (/\.(sql|ya?ml|py|csv|md|jinja2?)$/i.test(entry.name)) newest = Math.max(newest, changedAt(path));
      } else if (folder !== dir || !["target", "logs", "node_modules"].includes(entry.name)) folders.push(path);
    }
  }
  return newest;
}

/** Writes the manifest to `file`, and beside it the selected ids. Gives why dbt did not start, if so. */
function askDbt(dir: string, options: DbtOptions, file: string): string | undefined {
  const [target, began] = [makeTarget(dir), new Date()];
  try {
    const flags = [...selectionFlags(options), ...targetFlags(options), ...commonFlags(target)];
    const { error, status, stdout, stderr } = spawnSync(
      dbtProgram(),
      ["ls", "--quiet", "--log-format", "text", "--output", "json", "--output-keys", "unique_id", ...flags],
      { cwd: dir, encoding: "utf8", maxBuffer: 2 ** 28 },
    );
    if (error) return whyUnstarted(error);
    const written = join(target, "manifest.json");
    if (status !== 0 || !existsSync(written))
      throw new UserError(`dbt cannot parse ${dir}:\n${(stdout + stderr).trim().slice(-2000)}`);
    const ids = Array.from(stdout.matchAll(/"unique_id": ?("(?:[^"\\]|\\.)*")/g), ([, id]) => id);
    writeFileSync(join(target, "ids"), `[${ids.join()}]`);
    renameSync(join(target, "ids"), `${file}.ids`);
    // An edit while dbt read the project must count as a later one.
    utimesSync(written, began, began);
    renameSync(written, file);
    keepParse(dir, target);
    return undefined;
  } finally {
    rmSync(target, { recursive: true, force: true });
  }
}

/** `manifest` is the path of one to take as it is. */
export function loadProject(dir: string, options: DbtOptions, manifest?: string): Project {
  if (!existsSync(join(dir, "dbt_project.yml")))
    throw new UserError(`there is no dbt_project.yml in ${dir}; name the folder of a dbt project`);
  const flags = [...selectionFlags(options), ...targetFlags(options)];
  if (manifest !== undefined) {
    if (selectionFlags(options).length > 0)
      throw new UserError("only dbt can work out a selection, from the project itself; leave out the manifest");
    return { dir, manifest: readManifest(manifest) };
  }
  const [usual, edited] = [join(dir, "target/manifest.json"), editedAt(dir)];
  if (flags.length === 0 && changedAt(usual) >= edited) return { dir, manifest: readManifest(usual) };

  const own = join(ownFolder(dir), `manifest-${sha256(JSON.stringify(flags)).slice(0, 12)}.json`);
  const unstarted = changedAt(own) >= edited ? undefined : askDbt(dir, options, own);
  if (unstarted === undefined) {
    const hasSelection = selectionFlags(options).length > 0;
    const selected = hasSelection ? new Set<string>(JSON.parse(readFileSync(`${own}.ids`, "utf8"))) : undefined;
    return { dir, manifest: readManifest(own), selected };
  }
  if (flags.length > 0) throw new UserError(`a selection or a target needs dbt, and freshet ${unstarted}`);
  if (!existsSync(usual)) throw new UserError(`there is no manifest at ${usual}, and freshet ${unstarted}`);
  const warning = `${usual} is older than the project's files, and freshet ${unstarted}`;
  return { dir, manifest: readManifest(usual), warning };
}
