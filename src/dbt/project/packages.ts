// Finds the folders of a dbt project and its packages. A manifest has paths within a package, but not its folder.

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { posix, resolve } from "node:path";
import { hasJinja, parseYaml, projectFile, type YamlTable, yamlText } from "../../core/dbt/yaml.js";
import type { Vars } from "../../core/graph/vars.js";
import { decodeText } from "../../util/encoding.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";

const defaultFolders = {
  "model-paths": "models",
  "seed-paths": "seeds",
  "snapshot-paths": "snapshots",
  "test-paths": "tests",
  "function-paths": "functions",
  "macro-paths": "macros",
  "analysis-paths": "analyses",
  "docs-paths": undefined,
} as const;

export type FolderKind = keyof typeof defaultFolders;

/** A project or an installed package. Paths are relative to the root project, and keep symbolic links as dbt does. */
export interface Package {
  readonly name: string;
  readonly dir: string;
  readonly settings: YamlTable;
  /** Returns the existing folders of these kinds, or of all kinds if none is given. */
  folders(...kinds: FolderKind[]): string[];
}

/** Parses a YAML file. Returns undefined if it is missing or invalid, which dbt reports itself. */
export function readYaml(file: string): YamlTable | undefined {
  try {
    return parseYaml(decodeText(readFileSync(file)));
  } catch {
    return undefined;
  }
}

const reference =
  /\{\{-?\s*(env_var|var)\(\s*(["'])(.*?)\2\s*(?:,\s*(["'])(.*?)\4\s*)?\)\s*(?:\|\s*(?:as_text|as_number|as_native|int|string)\s*)?-?\}\}/g;

/** Renders the `env_var` and `var` calls in a template. Returns undefined if it has any other Jinja. */
export function renderJinja(template: string, vars: Vars, env: Vars = process.env): string | undefined {
  if (hasJinja(template.replace(reference, ""))) return undefined;
  return template.replace(reference, (_, call, _quote, name, _other, fallback = "") =>
    String((call === "var" ? vars : env)[name] ?? fallback),
  );
}

function renderOrThrow(file: string, key: string, value: unknown, vars: Vars): string {
  const text = renderJinja(yamlText(value), vars);
  if (text !== undefined) return text;
  throw new UserError(
    `${file}: freshet cannot work out ${quote(key)}; write it with no Jinja but {{ env_var('NAME', 'DEFAULT') }} and var`,
  );
}

export const pathFrom = (dir: string, path: string): string =>
  posix.isAbsolute(path) ? path : posix.join(dir, path.replaceAll("\\", "/")).replace(/\/$/, "");

function packageAt(root: string, dir: string, vars: Vars): Package {
  const file = resolve(root, dir, projectFile);
  const settings = readYaml(file) ?? {};
  const foldersOf = (kind: FolderKind): string[] =>
    [settings[kind] ?? defaultFolders[kind] ?? []]
      .flat()
      .map((path) => pathFrom(dir, renderOrThrow(file, kind, path, vars)))
      .filter((path) => existsSync(resolve(root, path)));
  const all = new Map((Object.keys(defaultFolders) as FolderKind[]).map((kind) => [kind, foldersOf(kind)]));
  return {
    name: renderOrThrow(file, "name", settings.name, vars),
    dir,
    settings,
    folders: (...kinds) => [
      ...new Set((kinds.length > 0 ? kinds : [...all.keys()]).flatMap((kind) => all.get(kind) ?? [])),
    ],
  };
}

/** Returns the root project, followed by the installed packages. A package's folder may differ from its name. */
export function packagesOf(root: string, vars: Vars): [Package, ...Package[]] {
  const own = packageAt(root, ".", vars);
  const key = "packages-install-path";
  const home = pathFrom(".", renderOrThrow(resolve(root, projectFile), key, own.settings[key] ?? "dbt_packages", vars));
  const isFolder = statSync(resolve(root, home), { throwIfNoEntry: false })?.isDirectory();
  const installed = (isFolder ? readdirSync(resolve(root, home)).sort() : [])
    .filter((name) => !name.startsWith("__") && existsSync(resolve(root, home, name, projectFile)))
    .map((name) => packageAt(root, posix.join(home, name), vars));
  return [own, ...installed];
}

/** Lists the files below a folder, sorted and relative to `root`. Like dbt, it does not follow links to folders. */
export function filesBelow(root: string, folder: string): string[] {
  const [folders, files] = [[folder], [] as string[]];
  for (const each of folders) {
    for (const entry of readdirSync(resolve(root, each), { withFileTypes: true })) {
      const path = posix.join(each, entry.name);
      if (entry.isDirectory()) folders.push(path);
      else if (statSync(resolve(root, path), { throwIfNoEntry: false })?.isFile()) files.push(path);
    }
  }
  return files.sort();
}
