// The command, the launcher and the preload of Node programs. They are CommonJS, which Node starts sooner.
import { chmodSync, copyFileSync } from "node:fs";
import { bundle } from "./bundle.mjs";

const asProgram = { format: "cjs", entryFileNames: "[name].cjs", strict: true, dynamicImportInCjs: false };

/** The files that the common commands load. Each has the listed modules and what they import. */
const groups = {
  start: ["cli/execute"],
  launch: ["operators/launcher/session"],
  commands: ["cli/program"],
  store: ["cli/session", "store/sqlite/store", "definition/toml"],
  status: ["cli/commands/status"],
  run: ["cli/run/command", "operators/operators"],
  tracing: ["operators/tracing"],
  scripts: ["hosts/hosts", "hosts/inspect"],
};

/** Gives the files that went in. */
export async function bundlePrograms(external) {
  const files = await Promise.all([
    bundle({ freshet: "src/cli/main.ts", "command/execute": "src/cli/execute.ts" }, external, {
      ...asProgram,
      groups,
      chunkFileNames: "command/[name]-[hash].cjs",
    }),
    bundle({ launcher: "src/operators/launcher/main.ts" }, external, asProgram),
    bundle({ "tracing/preload": "src/system/tracing/preload.ts" }, external, asProgram),
  ]);
  copyFileSync("src/system/tracing/sitecustomize.py", "dist/tracing/sitecustomize.py");
  chmodSync("dist/freshet.cjs", 0o755);
  return files.flat();
}
