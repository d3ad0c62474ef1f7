import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Bundle, withoutAlias } from "../../definition/typescript/bundle/bundle.js";
import { findPackage, foldersUp, mayBeCommonJs } from "../../definition/typescript/bundle/packages.js";
import type { Runnable } from "../../definition/typescript/runnable/runnable.js";
import { messageOf, UserError } from "../../util/errors.js";

function link(target: string | undefined, path: string): void {
  if (!target) return;
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

export interface InstalledBundle extends Pick<Runnable, "storedText"> {
  /** The file to import. */
  readonly path: string;
}

/** Writes a bundle into the private folder `within`, with links to its packages. `dir` is the graph's folder. */
export async function installBundle(bundle: Bundle, dir: string, within: string | undefined): Promise<InstalledBundle> {
  const packages = Object.entries(bundle.externals).map(
    ([name, from]) => [name, findPackage(withoutAlias(name), resolve(dir, from))] as const,
  );
  const commonJs = packages.flatMap(([name, folder]) => (folder && mayBeCommonJs(folder) ? name : []));
  const { runnableOf } = await import("../../definition/typescript/runnable/runnable.js");
  const { code, modules, storedText } = runnableOf(bundle, dir, commonJs);
  try {
    if (!within) throw new Error("no folder could be created");
    // A cleaner of temporary files may have removed the folder during a long wait.
    mkdirSync(within, { recursive: true, mode: 0o700 });
    const outer = mkdtempSync(join(within, "bundle-"));
    // This link serves imports whose names are known only at run time.
    const nearest = [...foldersUp(dir)].map((folder) => join(folder, "node_modules")).find(existsSync);
    link(nearest, join(outer, "node_modules"));
    const folder = join(outer, "code");
    mkdirSync(folder);
    for (const [name, target] of packages) link(target, join(folder, "node_modules", name));
    for (const [file, text] of modules) writeFileSync(join(folder, file), text);
    const sourceRoot = JSON.stringify(pathToFileURL(`${dir}/`).href);
    writeFileSync(join(folder, "bundle.mjs.map"), `{"sourceRoot":${sourceRoot},${bundle.sourceMap.slice(1)}`);
    writeFileSync(join(folder, "bundle.mjs"), `${code}\n//# sourceMappingURL=bundle.mjs.map\n`);
    return { path: join(folder, "bundle.mjs"), storedText };
  } catch (error) {
    throw new UserError(
      `there is nowhere to keep a script's code (${messageOf(error)}); set TMPDIR to a folder that can be written`,
    );
  }
}

export function uninstallBundle(path: string): void {
  rmSync(dirname(dirname(path)), { recursive: true, force: true });
}
