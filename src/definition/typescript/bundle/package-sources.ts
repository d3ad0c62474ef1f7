// Hashes bundled packages by their source files, since their bundled text changes with what else is imported.

import type { Metafile } from "esbuild";
import { digest } from "../../../core/staleness/fingerprint.js";
import { memoize } from "../../../util/collections/memoize.js";
import { reachable } from "../../../util/collections/reachable.js";
import { isInstalled } from "./packages.js";

const importForEffect = /(?:\bimport|(?:^|;)\s*(?:require|await import)\()\s*["']([^"'\n]+)["']/gm;

export class PackageSources {
  /** The bundler's list of files and their imports. All paths here are relative to the graph's folder. */
  inputs: Metafile["inputs"] = {};
  readonly texts = new Map<string, string>();

  /** Returns a hash of a package's file and everything that it imports. */
  readonly hashOf = memoize((path: string): string => {
    const reached = reachable([path], (each) => this.inputs[each]?.imports.map((next) => next.path) ?? []);
    // Paths stay out of the hash, since they differ between package managers.
    const sources = Array.from(reached, (each) => this.texts.get(each) ?? this.inputs[each]?.bytes ?? each);
    return digest(sources.join("\0"));
  });

  /** Returns the hashes of the packages that the graph imports only for their side effects. */
  forEffect(): string[] {
    const hashes = Object.entries(this.inputs).flatMap(([path, { imports }]) => {
      if (isInstalled(`/${path}`)) return [];
      const named = Array.from(this.texts.get(path)?.matchAll(importForEffect) ?? [], ([, specifier]) => specifier);
      const packages = imports.filter((each) => named.includes(each.original) && isInstalled(`/${each.path}`));
      return packages.map((each) => this.hashOf(each.path));
    });
    return [...new Set(hashes)].sort();
  }
}
