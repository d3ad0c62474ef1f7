// Which files are a dbt node's code, so that `plan` sees an edit of one.
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { limits } from "../model/limits.js";
import { ancestorsOf, isEphemeral, type Manifest, type Resource } from "./manifest.js";
import type { Project } from "./project.js";

/** dbt calls these by itself, or in another's place, so the manifest need not name them as dependencies. */
function implicitMacros({ macros, project }: Manifest): string[] {
  const foreign = new Set([...macros.values()].flatMap((macro) => (macro.package_name === project ? [] : macro.name)));
  const isImplicit = (name: string): boolean =>
    foreign.has(name) || /^(materialization_|get_incremental_|(ref|source|config)$)|__/.test(name);
  return [...macros].flatMap(([id, macro]) => (macro.package_name === project && isImplicit(macro.name) ? id : []));
}

/** A node may list only so many paths. Past that, the deepest give way to their folders. */
function fitted(paths: ReadonlySet<string>): string[] {
  const depthOf = (path: string): number => path.split("/").length;
  let fitting = [...paths];
  while (fitting.length > limits.paths) {
    const deepest = fitting.reduce((most, path) => Math.max(most, depthOf(path)), 0);
    fitting = [...new Set(fitting.map((path) => (depthOf(path) === deepest ? posix.dirname(path) : path)))];
  }
  return fitting.sort();
}

/** Gives what lists the files of some resources, from the project's folder. */
export function readsIn({ dir, manifest }: Project): (resources: readonly Resource[]) => string[] {
  const implicit = implicitMacros(manifest);
  const present = new Map<string, boolean>();
  const exists = (path: string): boolean =>
    present.get(path) ?? Boolean(present.set(path, existsSync(join(dir, path))).get(path));
  const settings = ["dbt_project.yml", ...["package-lock.yml", "vars.yml"].filter(exists)];

  /** dbt's own macros are in no folder of the project. */
  function pathOf(owner: string, file: string): string[] {
    const path = file.replaceAll("\\", "/");
    return owner === manifest.project ? [path] : [`dbt_packages/${owner}/${path}`].filter(exists);
  }

  return (resources) => {
    const inlined = resources.flatMap((resource) =>
      ancestorsOf(manifest, resource, isEphemeral).filter(
        (each) => isEphemeral(each) || each.resource_type === "source",
      ),
    );
    const paths = [...settings];
    const macros = new Set(implicit);
    for (const { package_name, original_file_path, patch_path, depends_on } of new Set([...resources, ...inlined])) {
      paths.push(...pathOf(package_name, original_file_path));
      const [owner, patch] = patch_path?.split("://") ?? [];
      if (owner && patch) paths.push(...pathOf(owner, patch));
      for (const id of depends_on?.macros ?? []) macros.add(id);
    }
    for (const id of macros) {
      const macro = manifest.macros.get(id);
      if (macro) paths.push(...pathOf(macro.package_name, macro.original_file_path));
      for (const called of macro?.depends_on?.macros ?? []) macros.add(called);
    }
    return fitted(new Set(paths));
  };
}
