// Tracks the packages left out of a bundle. As in Node, each resolves from its importer, so it may have two versions.
import { relative, resolve } from "node:path";
import { findPackage, packageOf } from "./packages.js";

export class Externals {
  /** For each package, the folders that import it, relative to the graph's folder. */
  private readonly importers = new Map<string, Set<string>>();
  /** The alias of each further version of a package, by the package's name and folder. */
  private readonly aliases = new Map<string, string>();

  constructor(private readonly dir: string) {}

  /** Records an import, and returns the specifier that the bundle must use for it. */
  add(specifier: string, from: string): string {
    const name = packageOf(specifier);
    this.importers.set(name, (this.importers.get(name) ?? new Set<string>()).add(relative(this.dir, from)));
    const alias = this.aliases.size > 0 && this.aliases.get(`${name} ${findPackage(name, from)}`);
    return alias ? alias + specifier.slice(name.length) : specifier;
  }

  /** Assigns aliases once all imports are recorded. Returns each package with the folder to resolve it from. */
  assignAliases(): Record<string, string> {
    const externals: [string, string][] = [];
    for (const [name, importers] of this.importers) {
      // esbuild resolves imports in any order, and the bundle must not depend on that order.
      const folders = [...importers].sort();
      const versions = new Map<string, string>();
      for (const from of folders) {
        const folder = findPackage(name, resolve(this.dir, from));
        if (folder !== undefined && !versions.has(folder)) versions.set(folder, from);
      }
      if (versions.size === 0) externals.push([name, folders[0] ?? ""]);
      for (const [at, [folder, from]] of [...versions].entries()) {
        if (at > 0) this.aliases.set(`${name} ${folder}`, `${name}~${at + 1}`);
        externals.push([at > 0 ? `${name}~${at + 1}` : name, from]);
      }
    }
    return Object.fromEntries(externals.sort());
  }
}
