// Decides which of a TypeScript graph's packages can be bundled. Native addons and their dependents cannot.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { decodeText } from "../../../util/encoding.js";
import { UserError } from "../../../util/errors.js";

interface PackageJson {
  readonly dependencies?: Readonly<Record<string, string>>;
  readonly optionalDependencies?: Readonly<Record<string, string>>;
  readonly freshet?: { readonly external?: unknown };
  readonly [other: string]: unknown;
}

/** The package.json fields that indicate a binary, or a package that only locates one. */
const nativeFields = ["gypfile", "binary", "napi", "cpu"];
const nativeFiles = ["binding.gyp", "prebuilds", "build/Release"];

export function* foldersUp(from: string): Generator<string> {
  for (let folder = from; ; folder = dirname(folder)) {
    yield folder;
    if (dirname(folder) === folder) return;
  }
}

/** Returns the package of a specifier: `@scope/name` for `@scope/name/part`. */
export function packageOf(specifier: string): string {
  return specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
}

export function findPackage(name: string, from: string): string | undefined {
  for (const folder of foldersUp(from)) {
    const path = join(folder, "node_modules", name);
    if (existsSync(path)) return realpathSync(path);
  }
  return undefined;
}

export const isInstalled = (path: string): boolean => path.includes(`${sep}node_modules${sep}`);

function manifestIn(folder: string): PackageJson | undefined {
  try {
    return JSON.parse(decodeText(readFileSync(join(folder, "package.json")))) ?? undefined;
  } catch {
    // The bundler reports a package.json that exists but is invalid.
    return undefined;
  }
}

/** Checks whether importing a package may give CommonJS, whose export names Node may not find. */
export function mayBeCommonJs(folder: string): boolean {
  const { type, main, exports } = manifestIn(folder) ?? {};
  const entries = JSON.stringify([main, exports]);
  return type === "module" ? entries.includes('.cjs"') && !/\.m?js"/.test(entries) : !entries.includes('.mjs"');
}

function listedAsExternal(from: string): readonly string[] {
  for (const folder of foldersUp(from)) {
    const listed = manifestIn(folder)?.freshet?.external;
    if (listed === undefined) continue;
    if (Array.isArray(listed) && listed.every((name) => typeof name === "string")) return listed;
    throw new UserError(`${join(folder, "package.json")}: freshet.external must be an array of packages' names`);
  }
  return [];
}

export class Packages {
  private readonly listed: readonly string[];
  private readonly natives = new Map<string, boolean>();

  constructor(scriptFolder: string) {
    this.listed = listedAsExternal(scriptFolder);
  }

  isExternal(name: string, from: string): boolean {
    if (this.listed.includes(name)) return true;
    const folder = findPackage(name, from);
    // A package's import of a missing package is left to fail at run time, since most such imports are optional.
    if (!folder) return isInstalled(from + sep);
    // A linked workspace is the user's own source, and is always bundled.
    return isInstalled(folder) && this.needsNative(folder);
  }

  private needsNative(folder: string): boolean {
    const known = this.natives.get(folder);
    if (known !== undefined) return known;
    const reached = new Set([folder]);
    for (const each of reached) {
      const manifest = manifestIn(each) ?? {};
      const isNative =
        nativeFields.some((field) => manifest[field]) ||
        String(manifest.main).endsWith(".node") ||
        nativeFiles.some((file) => existsSync(join(each, file)));
      if (isNative) return this.natives.set(folder, true).has(folder);
      for (const name of Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies })) {
        const found = findPackage(name, each);
        if (found && this.natives.get(found) !== false) reached.add(found);
      }
    }
    for (const each of reached) this.natives.set(each, false);
    return false;
  }
}
