// Tells the worker what a call's models use by now, which may be more than they did at the import.
import { appendFileSync } from "node:fs";
import { resolve } from "node:path";
import { joinEntryPath } from "../model/entry-paths.js";
import { UserError } from "../model/errors.js";
import { dependenciesIn } from "./dependencies.js";
import { exemptedBy, warehouseVariables } from "./environment.js";
import type { Manifest, Resource } from "./manifest.js";
import { packagesOf, type Vars } from "./packages.js";

function varsIn(args: readonly string[]): Vars {
  try {
    return { ...JSON.parse(args.find((_, at) => args[at - 1] === "--vars") ?? "{}") };
  } catch {
    // A call by hand may give them as YAML.
    return {};
  }
}

export function reportUses(
  depfile: string,
  manifest: Manifest,
  code: readonly Resource[],
  args: readonly string[],
): void {
  try {
    const { files, held, variables } = dependenciesIn({ dir: ".", manifest, packages: packagesOf(".", varsIn(args)) })(
      code,
    );
    const exempt = exemptedBy(manifest, code);
    const names = [...variables, ...warehouseVariables(args.includes("--target"))];
    const lines = [
      ...[...files].map((file) => resolve(file)),
      ...[...held].flatMap(([file, entries]) =>
        [...entries].map((entry) => joinEntryPath({ path: resolve(file), entries: [entry] })),
      ),
      ...names.filter((name) => !exempt.includes(name)).map((name) => `# env-dep:${name}`),
    ];
    appendFileSync(depfile, `${lines.join("\n")}\n`);
  } catch (error) {
    // The models are built, and the node's own "reads" still count.
    if (!(error instanceof UserError)) throw error;
    process.stderr.write(`warning: ${error.message}\n`);
  }
}
