// The command and the launcher. They are CommonJS, which Node starts sooner, and esbuild cannot split that.
import { chmodSync } from "node:fs";
import { build } from "rolldown";

/** Each is one file with all that it imports, less the earlier ones'. Loading many small files is most of a short command. */
const groups = [
  { name: "start", test: /src\/(cli\/(terminal|mishaps)|system\/version)\.ts$/ },
  { name: "commands", test: /src\/cli\/program\.ts$/ },
  { name: "store", test: /src\/(cli\/session|store\/sqlite\/store|definition\/toml)\.ts$/ },
  { name: "run", test: /src\/(cli\/run\/command|operators\/operators)\.ts$/ },
];

async function bundle(input, external, output) {
  const { output: chunks } = await build({
    input,
    external,
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    transform: { target: "node20" },
    // What the packages do among themselves is not ours to mend.
    checks: { eval: false, bundlerTimings: false, ineffectiveDynamicImport: false },
    output: { dir: "dist", format: "cjs", entryFileNames: "[name].cjs", strict: true, comments: false, ...output },
  });
  return chunks.flatMap(({ moduleIds }) => moduleIds);
}

/** Gives the files that went in. */
export async function bundlePrograms(external) {
  const files = await Promise.all([
    bundle({ freshet: "src/cli/main.ts" }, external, {
      chunkFileNames: "command/[name]-[hash].cjs",
      codeSplitting: { groups: groups.map((group, at) => ({ ...group, priority: groups.length - at })) },
      dynamicImportInCjs: false,
    }),
    bundle({ launcher: "src/operators/launcher/main.ts" }, external, { codeSplitting: false }),
  ]);
  chmodSync("dist/freshet.cjs", 0o755);
  return files.flat();
}
