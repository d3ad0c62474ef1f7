// Bundles the command and the library into a few files, since loading many small modules is most of a short
// command's time.
//
// Dependencies stay outside the bundle. The clouds' and NATS' clients are development dependencies and so go inside: parts
// of them ask for Node 22, and a version range could not keep an installation from picking those up. So does the HTTP
// server, whose hundreds of modules would slow a daemon's start.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { build as buildPage } from "vite";
import { emitTypes } from "./types.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const manifestOf = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
const { dependencies, optionalDependencies } = manifestOf(".");
const external = Object.keys({ ...dependencies, ...optionalDependencies });
const common = {
  bundle: true,
  external,
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  logLevel: "warning",
};

/** An ES module has no `require`, with which the bundled CommonJS packages ask for Node's own modules. */
const importBuiltins = {
  name: "import-builtins",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(node:)?[a-z0-9_/]+$/ }, ({ path, kind }) =>
      kind === "require-call" && isBuiltin(path)
        ? { path: path.replace(/^node:/, ""), namespace: "builtin" }
        : undefined,
    );
    onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      // Not `export *`: some are called or extended, as `stream` is.
      contents: `import builtin from "node:${path}"; module.exports = builtin;`,
    }));
  },
};

/** In a split bundle, an `import()` of CommonJS gets only a default export. Google's client needs a named one. */
const proxyAgentByName = {
  name: "proxy-agent-by-name",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^https-proxy-agent$/ }, ({ path, kind, resolveDir }) =>
      kind === "dynamic-import" ? { path, namespace: "named", pluginData: resolveDir } : undefined,
    );
    onLoad({ filter: /./, namespace: "named" }, ({ path, pluginData }) => ({
      contents: `export { HttpsProxyAgent } from "${path}";`,
      resolveDir: pluginData,
    }));
  },
};

const [{ metafile }, page] = await Promise.all([
  build({
    ...common,
    entryPoints: {
      freshet: "src/cli/main.ts",
      state: "src/state/index.ts",
      index: "src/library/index.ts",
      testing: "src/library/testing.ts",
      host: "src/hosts/process/main.ts",
    },
    plugins: [importBuiltins, proxyAgentByName],
    format: "esm",
    splitting: true,
    outdir: "dist",
    chunkNames: "parts/[name]-[hash]",
    metafile: true,
  }),
  buildPage({ root: "web" }),
  // CommonJS starts sooner.
  build({ ...common, entryPoints: ["src/operators/launcher/main.ts"], format: "cjs", outfile: "dist/launcher.cjs" }),
  emitTypes(["library/index", "library/testing", "state/index"]),
]);

for (const [importer, { imports }] of Object.entries(metafile.inputs))
  for (const { path, kind } of imports)
    if (kind === "dynamic-import" && metafile.inputs[path]?.format === "cjs")
      throw new Error(`${importer} imports ${path}, whose named exports would be lost; see proxyAgentByName`);

// Every supported Node can require an ES module. These are for the tools that do not know that.
for (const entry of ["index", "state", "testing"])
  writeFileSync(`dist/${entry}.cjs`, `module.exports = require("./${entry}.js");\n`);
cpSync("dist/types", "dist/types-cjs", { recursive: true });
writeFileSync("dist/types-cjs/package.json", '{ "type": "commonjs" }\n');

writeFileSync("dist/graph.schema.json", execFileSync(process.execPath, ["dist/freshet.js", "schema"]));

// The page's worker and fonts are not among its chunks' modules.
const inPage = [
  "@dagrejs/dagre",
  "@dagrejs/graphlib",
  "@fontsource/ibm-plex-mono",
  "@fontsource-variable/ibm-plex-sans",
]
  .map((name) => `node_modules/${name}`)
  .concat(page.output.flatMap(({ moduleIds = [] }) => moduleIds.map((id) => relative(".", id.replace("\0", "")))));
const bundled = new Set(
  [...Object.keys(metafile.inputs), ...inPage].flatMap(
    (file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? [],
  ),
);
const notices = [...bundled].sort().map((folder) => {
  const { name, version, license } = manifestOf(folder);
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`== ${name} ${version} (${license})`, ...texts.map((file) => readFileSync(`${folder}/${file}`, "utf8"))].join(
    "\n\n",
  );
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join("\n\n"));
