// The command, the launcher and the preload of Node programs. They are CommonJS, which Node starts sooner.
import { chmodSync, copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { bundle } from "./bundle.mjs";

const asProgram = { format: "cjs", entryFileNames: "[name].cjs", strict: true, dynamicImportInCjs: false };

/** Those called `main-…` get their bytecode kept. */
const groups = {
  start: ["cli/terminal", "cli/mishaps", "system/version", "system/code-cache"],
  launch: ["operators/launcher/session"],
  "main-commands": ["cli/program"],
  "main-store": ["cli/session", "store/sqlite/store", "definition/toml"],
  "main-status": ["cli/commands/status"],
  "main-run": ["cli/run/command", "operators/operators"],
  "main-tracing": ["operators/tracing"],
  "main-scripts": ["hosts/hosts", "hosts/inspect"],
};

/** For src/system/code-cache.ts. Every function is compiled, and not only those that loading the file would call. */
function keepBytecode(file) {
  const code = `(function (exports, require, module, __filename, __dirname) {${readFileSync(file, "utf8")}\n})`;
  setFlagsFromString("--no-lazy");
  const script = new Script(code, { filename: `freshet/${file}` });
  // Bytecode is taken only under the flags that it was saved with.
  setFlagsFromString("--lazy");
  writeFileSync(`${file}.${process.version}-${statSync(process.execPath).size}.v8`, script.createCachedData());
}

/** Gives the files that went in. */
export async function bundlePrograms(external) {
  const files = await Promise.all([
    bundle({ freshet: "src/cli/main.ts" }, external, {
      ...asProgram,
      groups,
      chunkFileNames: "command/[name]-[hash].cjs",
    }),
    bundle({ launcher: "src/operators/launcher/main.ts" }, external, asProgram),
    bundle({ "tracing/preload": "src/system/tracing/preload.ts" }, external, asProgram),
  ]);
  copyFileSync("src/system/tracing/sitecustomize.py", "dist/tracing/sitecustomize.py");
  for (const file of readdirSync("dist/command")) if (file.startsWith("main-")) keepBytecode(`dist/command/${file}`);
  chmodSync("dist/freshet.cjs", 0o755);
  return files.flat();
}
