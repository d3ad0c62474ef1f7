// Builds dist/: the command, the library, their types, the web UI and the schema.
//
// Dependencies stay outside the bundles. The clouds' and NATS' clients are development dependencies and so go inside: parts
// of them ask for Node 22, and a version range could not keep an installation from picking those up. So do the HTTP
// server and the parsers that every command needs, whose many modules would slow a start.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build as buildPage } from "vite";
import { bundleLibrary } from "./bundles/library.mjs";
import { bundlePrograms } from "./bundles/programs.mjs";
import { emitTypes } from "./types.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const manifestOf = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
const { dependencies, optionalDependencies } = manifestOf(".");
const external = Object.keys({ ...dependencies, ...optionalDependencies });

const [inLibrary, inPrograms, page] = await Promise.all([
  bundleLibrary(external),
  bundlePrograms(external),
  buildPage({ root: "web" }),
  emitTypes(["sdk/index", "sdk/testing", "state/index"]),
]);

// Both copies of the types name the one file, since a program that had two would declare its modules twice.
cpSync("src/sdk/sql.d.ts", "dist/sql.d.ts");
const libraryTypes = "dist/types/sdk/index.d.ts";
writeFileSync(libraryTypes, `/// <reference path="../../sql.d.ts" />\n${readFileSync(libraryTypes, "utf8")}`);

cpSync("dist/types", "dist/types-cjs", { recursive: true });
writeFileSync("dist/types-cjs/package.json", '{ "type": "commonjs" }\n');

writeFileSync("dist/graph.schema.json", execFileSync(process.execPath, ["dist/freshet.cjs", "schema"]));

// The web UI's worker and fonts are not among its chunks' modules.
const inPage = [
  "@dagrejs/dagre",
  "@dagrejs/graphlib",
  "@fontsource/ibm-plex-mono",
  "@fontsource-variable/ibm-plex-sans",
]
  .map((name) => `node_modules/${name}`)
  .concat(page.output.flatMap(({ moduleIds = [] }) => moduleIds));
const bundled = new Set(
  [...inLibrary, ...inPrograms, ...inPage].flatMap(
    (file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(relative(".", file.replace("\0", ""))) ?? [],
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
