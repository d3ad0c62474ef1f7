import { isUtf8 } from "node:buffer";
import { readFileSync, realpathSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { basename, dirname, extname, join, relative, resolve } from "node:path";
import type { BuildFailure, Loader, Message, Plugin } from "esbuild";
import { operatorNames } from "../../../core/graph/operators.js";
import { camelCase } from "../../../core/graph/options.js";
import { UserError } from "../../../util/errors.js";
import { didYouMean } from "../../../util/text.js";
import { DefinitionError, type Diagnostic } from "../../diagnostics.js";
import { decodeSource } from "../../source-text.js";
import { type Bundle, runtimeKey, withoutAlias } from "./bundle.js";
import { Externals } from "./externals.js";
import { PackageSources } from "./package-sources.js";
import { isInstalled, Packages, packageOf } from "./packages.js";

/** The values that each freshet module exports. test/typescript/package.test.ts compares them with the real ones. */
export const ownExports: Readonly<Record<string, readonly string[]>> = {
  freshet: ["PermanentError", "RetryLater", "dbt", "graph", "open", "table", ...operatorNames.map(camelCase)].sort(),
  "freshet/state": ["ChangedError", "LockLostError", "PermissionError", "StateError", "UnknownOutcomeError", "connect"],
  "freshet/testing": ["runGraph"],
};

const runtime = `globalThis[Symbol.for("${runtimeKey}")]`;
const fileVariable = "__freshet_file";
const perFile = {
  "import.meta": `${fileVariable}.meta`,
  __dirname: `${fileVariable}.meta.dirname`,
  __filename: `${fileVariable}.meta.filename`,
  "require.resolve": `${fileVariable}.resolve`,
};

const prefixFor = (path: string): string => `var ${fileVariable}=${runtime}.file(${JSON.stringify(path)});`;

function loaderOf(path: string): Loader {
  const extension = extname(path).replace(/^\.[mc]?/, "");
  return extension as Loader;
}

function plugin(dir: string, externals: Externals, ownModules: Set<string>, sources: PackageSources): Plugin {
  const packages = new Packages(dir);
  return {
    name: "freshet",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^[^./#]/ }, ({ path, resolveDir }) => {
        if (Object.hasOwn(ownExports, path)) return { path, namespace: "own" };
        const name = packageOf(path);
        if (isBuiltin(path) || path.includes(":") || !packages.isExternal(name, resolveDir)) return undefined;
        return { path: externals.add(path, resolveDir), external: true };
      });
      onLoad({ filter: /./, namespace: "own" }, ({ path }) => {
        ownModules.add(path);
        return { contents: `export const { ${ownExports[path]} } = ${runtime}.modules["${path}"];` };
      });
      onLoad({ filter: /\.node$/ }, ({ path }) => ({
        contents: `module.exports = ${runtime}.file(${JSON.stringify(relative(dir, path))}).load();`,
      }));
      // esbuild reads these files as UTF-8, and would not report invalid bytes.
      onLoad({ filter: /\.(json|txt|sql)$/ }, ({ path, with: { type } }) => {
        const bytes = readFileSync(path);
        if (isInstalled(path)) sources.texts.set(relative(dir, path), bytes.toString());
        if (isInstalled(path) || type === "bytes" || (isUtf8(bytes) && !bytes.includes(0))) return undefined;
        return { contents: decodeSource(relative(dir, path), bytes).text, loader: "default" };
      });
      onLoad({ filter: /\.[mc]?[jt]sx?$/ }, ({ path }) => {
        const name = relative(dir, path);
        const text = isInstalled(name) ? readFileSync(path, "utf8") : decodeSource(name, readFileSync(path)).text;
        sources.texts.set(name, text);
        const needsPrefix = /import\.meta|__dirname|__filename|require\.resolve/.test(text);
        // The prefix goes on the first line, so that every line keeps its number.
        return { contents: needsPrefix ? prefixFor(name) + text.replace(/^#!/, "//") : text, loader: loaderOf(path) };
      });
    },
  };
}

function hintFor({ text, notes, location }: Message): string | undefined {
  // esbuild reads tsconfig.json and package.json itself, and does not accept UTF-16.
  if (location?.lineText.includes("\0")) return "save it as UTF-8";
  const missing = /^Could not resolve "(.*)"/.exec(text)?.[1];
  if (missing?.startsWith("freshet/")) return `freshet has ${Object.keys(ownExports).join(", ")}`;
  if (missing && /^[./]/.test(missing)) return "there is no such file";
  if (missing) return `run "npm install ${packageOf(missing)}", or add it to "paths" in tsconfig.json`;
  const [, module = "", name] = /^No matching export in "own:(.*)" for import "(.*)"/.exec(text) ?? [];
  const exported = ownExports[module];
  if (name && exported) return didYouMean(name, exported) ?? `it exports ${exported.join(", ")}`;
  return notes[0]?.text;
}

function toDiagnostic(message: Message, file: string): Diagnostic {
  const { text, location, detail } = message;
  const shown = (path: string): string => join(dirname(file), path);
  const [own] = detail instanceof DefinitionError ? detail.faults : [];
  if (own) return { ...own, file: shown(own.file) };
  const { lineText = "", line = 1, column = 0, length = 1 } = location ?? {};
  const prefix =
    location && lineText.startsWith(`var ${fileVariable}=`) ? Buffer.byteLength(prefixFor(location.file)) : 0;
  const bytes = Buffer.from(lineText);
  const characters = (from: number, to: number): number => [...bytes.subarray(from, to).toString()].length;
  const isOfPackage = location && isInstalled(`/${location.file}`);
  return {
    severity: "error",
    file: location ? shown(location.file) : file,
    line,
    column: characters(prefix, column) + 1,
    length: Math.max(1, characters(column, column + length)),
    text: bytes.subarray(prefix).toString(),
    message: text.replace('"own:', '"'),
    hint: isOfPackage
      ? 'keep this package out of the bundle: "freshet": {"external": [NAME]} in package.json'
      : hintFor(message),
  };
}

let building = 0;

/** Bundles a TypeScript graph with esbuild, and adds its files' text to `sources`. @throws DefinitionError */
export async function bundleScript(file: string, sources = new PackageSources()): Promise<Bundle> {
  // esbuild loads in half the time as CommonJS.
  const { build, stop } = createRequire(import.meta.url)("esbuild") as typeof import("esbuild");
  const dir = realpathSync(dirname(resolve(file)));
  const [externals, ownModules] = [new Externals(dir), new Set<string>()];
  const own = plugin(dir, externals, ownModules, sources);
  const buildOnce = () =>
    build({
      absWorkingDir: dir,
      entryPoints: [`./${basename(file)}`],
      outfile: "bundle.mjs",
      write: false,
      bundle: true,
      platform: "node",
      format: "esm",
      // The oldest Node that a worker may have.
      target: "node20",
      loader: { ".sql": "text" },
      // `removeHelpers` later takes this option's helper calls out of functions again.
      keepNames: true,
      sourcemap: "external",
      sourcesContent: false,
      legalComments: "none",
      logLevel: "silent",
      define: perFile,
      banner: { js: `const require = ${runtime}.file("").requireFrom(import.meta.url);` },
      plugins: [own],
      metafile: true,
    });
  building++;
  const { outputFiles, metafile } = await buildOnce()
    .then((built) =>
      Object.keys(externals.assignAliases()).some((name) => name !== withoutAlias(name)) ? buildOnce() : built,
    )
    // esbuild's process would otherwise hold its memory until this process exits.
    .finally(() => --building === 0 && stop())
    .catch((error: BuildFailure) => {
      if (!error.errors) throw new UserError(`cannot bundle ${file}: ${error.message}`);
      throw new DefinitionError(
        file,
        error.errors.map((message) => toDiagnostic(message, file)),
      );
    });
  sources.inputs = metafile.inputs;
  const textOf = (extension: string): string => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? "";
  return {
    file: basename(file),
    code: textOf(".mjs"),
    sourceMap: textOf(".map"),
    externals: externals.assignAliases(),
    ownModules: [...ownModules].sort(),
  };
}
