// Reports to the worker, through the depfile, what a call's models use now. That may be more than at the import.

import { appendFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { joinEntryPath } from "../../core/dbt/entry-paths.js";
import { UserError } from "../../util/errors.js";
import { profilesFile, profilesFolder, varsIn } from "../project/arguments.js";
import { dependencyFinder } from "../project/dependencies.js";
import { ignoredVariables, warehouseVariables } from "../project/environment.js";
import type { Manifest, Resource } from "../project/manifest.js";
import { packagesOf } from "../project/packages.js";
import type { Profile } from "../project/profile.js";

/**
 * Reports the profile. For one in the home folder, also reports the project's profiles.yml, which would override it.
 */
export function reportProfile(depfile: string, { file, entry, variables }: Profile, isInCopy: boolean): void {
  const isInHome = file === join(homedir(), ".dbt", profilesFile) && !profilesFolder();
  const paths = [file, ...(isInHome && !isInCopy ? [resolve(profilesFile)] : [])];
  const entries = paths.map((path) => joinEntryPath({ path, entries: [entry] }));
  append(depfile, entries, variables);
}

function append(depfile: string, paths: readonly string[], variables: readonly string[]): void {
  appendFileSync(depfile, `${[...paths, ...variables.map((name) => `# env-dep:${name}`)].join("\n")}\n`);
}

export function reportUses(
  depfile: string,
  manifest: Manifest,
  code: readonly Resource[],
  args: readonly string[],
): void {
  try {
    const tree = { dir: ".", manifest, packages: packagesOf(".", varsIn(args)) };
    const { files, entriesByFile, variables } = dependencyFinder(tree)(code);
    const ignored = ignoredVariables(manifest, code);
    const names = [...variables, ...warehouseVariables(args.includes("--target"))].filter(
      (name) => !ignored.includes(name),
    );
    const entryPaths = [...entriesByFile].flatMap(([file, entries]) =>
      [...entries].map((entry) => joinEntryPath({ path: resolve(file), entries: [entry] })),
    );
    append(depfile, [...[...files].map((file) => resolve(file)), ...entryPaths], names);
  } catch (error) {
    // This is only a warning: the models are built, and the node's own "reads" still apply.
    if (!(error instanceof UserError)) throw error;
    process.stderr.write(`warning: ${error.message}\n`);
  }
}
