// The packages that stay outside a bundle. Each resolves from its importer, as in Node, so one name may have two versions.
import { relative, resolve } from "node:path";
import { findPackage, packageOf } from "./packages.js";

export class Externals {
  /** By name: the folders that import it, from the script's. */
  private readonly importers = new Map<string, Set<string>>();
  /** By name and place of a package: what the bundle calls it, unless that is its own name. */
  private readonly aliases = new Map<string, string>();

  constructor(private readonly dir: string) {}

  /** Notes an import, and gives what the bundle is to import in its place. */
  add(specifier: string, from: string): string {
    const name = packageOf(specifier);
    this.importers.set(name, (this.importers.get(name) ?? new Set<string>()).add(relative(this.dir, from)));
    const alias = this.aliases.size > 0 && this.aliases.get(`${name} ${findPackage(name, from)}`);
    return alias ? alias + specifier.slice(name.length) : specifier;
  }

  /** Once every import is noted: each package as the bundle is to call it, with the folder from which it is found. */
  settle(): Record<string, string> {
    const externals: [string, string][] = [];
    for (const [name, importers] of this.importers) {
      // Imports are resolved in any order, and the bundle must not depend on it.
      const folders = [...importers].sort();
      const places = new Map<string, string>();
      for (const from of folders) {
        const place = findPackage(name, resolve(this.dir, from));
        if (place !== undefined && !places.has(place)) places.set(place, from);
      }
      if (places.size === 0) externals.push([name, folders[0] ?? ""]);
      for (const [at, [place, from]] of [...places].entries()) {
        if (at > 0) this.aliases.set(`${name} ${place}`, `${name}~${at + 1}`);
        externals.push([at > 0 ? `${name}~${at + 1}` : name, from]);
      }
    }
    return Object.fromEntries(externals.sort());
  }
}
