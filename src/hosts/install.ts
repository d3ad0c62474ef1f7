// Puts a bundle where a host can import it, with links to the packages that stayed outside.
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Bundle, withoutAlias } from "../definition/bundle.js";
import { findPackage, foldersUp } from "../definition/packages.js";
import { messageOf, UserError } from "../model/errors.js";

function link(target: string | undefined, path: string): void {
  if (!target) return;
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** `dir` is the script's folder, and `within` a private one. Gives the path to import. */
export function installBundle({ code, sourceMap, externals }: Bundle, dir: string, within: string | undefined): string {
  try {
    if (!within) throw new Error("no folder could be made");
    // A cleaner of temporary files may have taken it during a long wait.
    mkdirSync(within, { recursive: true, mode: 0o700 });
    const outer = mkdtempSync(join(within, "bundle-"));
    // For what is imported by a name that only the running code knows.
    link(
      [...foldersUp(dir)].map((folder) => join(folder, "node_modules")).find(existsSync),
      join(outer, "node_modules"),
    );
    const folder = join(outer, "code");
    mkdirSync(folder);
    for (const [name, from] of Object.entries(externals)) {
      link(findPackage(withoutAlias(name), resolve(dir, from)), join(folder, "node_modules", name));
    }
    const sourceRoot = JSON.stringify(pathToFileURL(`${dir}/`).href);
    writeFileSync(join(folder, "bundle.mjs.map"), `{"sourceRoot":${sourceRoot},${sourceMap.slice(1)}`);
    writeFileSync(join(folder, "bundle.mjs"), `${code}\n//# sourceMappingURL=bundle.mjs.map\n`);
    return join(folder, "bundle.mjs");
  } catch (error) {
    throw new UserError(
      `there is nowhere to keep a script's code (${messageOf(error)}); set TMPDIR to a folder that can be written`,
    );
  }
}

export function uninstallBundle(path: string): void {
  rmSync(dirname(dirname(path)), { recursive: true, force: true });
}
