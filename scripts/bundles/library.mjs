// The public entry points, and the host that shares their modules with a script, as ES modules.
import { writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { build } from "esbuild";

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

/** Gives the files that went in. */
export async function bundleLibrary(external) {
  const { metafile } = await build({
    entryPoints: {
      state: "src/state/index.ts",
      index: "src/library/index.ts",
      testing: "src/library/testing.ts",
      host: "src/hosts/process/main.ts",
    },
    ...{ bundle: true, external, platform: "node", target: "node20", mainFields: ["module", "main"] },
    ...{ format: "esm", splitting: true, outdir: "dist", chunkNames: "parts/[name]-[hash]" },
    plugins: [importBuiltins, proxyAgentByName],
    metafile: true,
    logLevel: "warning",
  });
  for (const [importer, { imports }] of Object.entries(metafile.inputs))
    for (const { path, kind } of imports)
      if (kind === "dynamic-import" && metafile.inputs[path]?.format === "cjs")
        throw new Error(`${importer} imports ${path}, whose named exports would be lost; see proxyAgentByName`);

  // Every supported Node can require an ES module. These are for the tools that do not know that.
  for (const entry of ["index", "state", "testing"])
    writeFileSync(`dist/${entry}.cjs`, `module.exports = require("./${entry}.js");\n`);
  return Object.keys(metafile.inputs);
}
