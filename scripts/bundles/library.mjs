// The public entry points, and the host that shares their modules with a script, as ES modules.
import { writeFileSync } from "node:fs";
import { bundle } from "./bundle.mjs";

const entries = {
  state: "src/state/index.ts",
  index: "src/library/index.ts",
  testing: "src/library/testing.ts",
  host: "src/hosts/process/main.ts",
};

/** Gives the files that went in. */
export async function bundleLibrary(external) {
  const files = await bundle(entries, external, {
    format: "esm",
    chunkFileNames: "parts/[name]-[hash].js",
    groups: {
      state: ["state/connection", "state/prefixed", "model/encoding", "model/duration"],
      script: [
        "authoring/graph",
        "authoring/operators",
        "dbt/builder",
        "hosts/invoke",
        "operators/launcher/protocol",
        "definition/packages",
        "model/busy-map",
        "model/dated-paths",
        "model/task",
        "system/tracing/stamps",
        "system/tracing/variables",
      ],
    },
  });
  // Every supported Node can require an ES module. These are for the tools that do not know that.
  for (const entry of ["index", "state", "testing"])
    writeFileSync(`dist/${entry}.cjs`, `module.exports = require("./${entry}.js");\n`);
  return files;
}
