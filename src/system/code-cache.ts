// Compiling is a quarter of a short command. So the build keeps V8's bytecode beside the files that most commands load.
// Node's own cache of it needs Node 22.
import { readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

// scripts/bundles/programs.mjs compiles the same text, and names its files alike.
const asFunction = (code: string): string => `(function (exports, require, module, __filename, __dirname) {${code}\n})`;

/** It is named for the very binary that made it: one release of Node 20 takes another's, and then crashes. */
function bytecodeOf(file: string): Buffer | undefined {
  try {
    return readFileSync(`${file}.${process.version}-${statSync(process.execPath).size}.v8`);
  } catch {
    return undefined;
  }
}

/** For the CommonJS files in `folder`. Another Node compiles their text as usual. */
export function useCodeCache(folder: string): void {
  const { extensions } = createRequire(import.meta.url);
  extensions[".cjs"] = (module, filename) => {
    const cachedData = dirname(filename) === folder && bytecodeOf(filename);
    if (!cachedData) return extensions[".js"](module, filename);
    const script = new Script(asFunction(readFileSync(filename, "utf8")), { filename, cachedData });
    script.runInThisContext()(module.exports, createRequire(filename), module, filename, folder);
  };
}
