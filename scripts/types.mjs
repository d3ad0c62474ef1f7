// Writes what the build derives from the source's types: the schemas of the API's responses, and dist/types, which has
// only the declarations that the public entry points lead to.
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
const node = (...args) => promisify(execFile)(process.execPath, args);

/** `entries` are paths under src/, without an extension. */
export async function emitTypes(entries) {
  const all = mkdtempSync(join(tmpdir(), "freshet-types-"));
  try {
    const flags = ["--noEmit", "false", "--noCheck", "--declaration", "--emitDeclarationOnly", "--rootDir", "src"];
    await node(tsc, ...flags, "--outDir", all);
    const reached = new Set(entries);
    for (const name of reached) {
      const file = join(all, `${name}.d.ts`);
      cpSync(file, `dist/types/${name}.d.ts`);
      for (const [, path] of readFileSync(file, "utf8").matchAll(/(?:from |import\()"(\.[^"]+)\.js"/g)) {
        reached.add(join(dirname(name), path));
      }
    }
    await node("scripts/response-schemas.mjs", all, "dist/response-schemas.json");
  } finally {
    rmSync(all, { recursive: true });
  }
}
