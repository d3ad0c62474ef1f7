import { cpSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository, Script, until } from "../support/project.js";

function projectOf(files) {
  const project = new Script();
  for (const [name, content] of Object.entries(files))
    project.write(name, content.constructor === Object ? JSON.stringify(content) : content);
  return project;
}

const giving = (value, imports = "") =>
  `import { graph } from "freshet";\n${imports}\nexport default graph({ name: "g" }).asset("a", () => (${value}));`;

async function outputOf(project, file = "graph.ts") {
  const { exit, stdout, stderr } = await project.freshet(["run", file]);
  expect(exit, stdout + stderr).toBe(0);
  return JSON.parse(await project.output("a"));
}

test.each([
  ["graph.mts", giving("await1", "const await1: number = await Promise.resolve(1);")],
  ["graph.mjs", `#!/usr/bin/env node\n${giving("import.meta.url.length > 0 ? 1 : 0")}`],
  [
    "graph.js",
    'const { graph } = require("freshet"); module.exports = graph({ name: "g" }).asset("a", () => require("node:path").sep.length);',
  ],
  [
    "graph.cjs",
    'exports.default = [require("freshet").graph({ name: "g" }).asset("a", () => Number(__filename.endsWith("graph.cjs")))];',
  ],
  ["my é #1 %20.ts", giving("1")],
  ["windows.ts", Buffer.from(`\ufeff${giving("`\n`.length")}`.replaceAll("\n", "\r\n"), "utf16le")],
])("%s runs with nothing installed beside it", async (file, content) => {
  expect(await outputOf(projectOf({ [file]: content }), file)).toBe(1);
});

test("tsconfig's paths, packages of both kinds, and each file's own place", async () => {
  const project = projectOf({
    "app/tsconfig.json": '{ /* a comment */ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } }',
    "app/lib/place.ts": "export const place = [import.meta.url, import.meta.dirname]; export enum Level { Low = 3 }",
    "app/settings.json": { limit: 5 },
    "app/graph.ts": giving(
      "{ place, own: import.meta.dirname, level: Level.Low, limit: settings.limit, esm, cjs: cjs(), cwd: process.cwd() }",
      'import { place, Level } from "@lib/place.js"; import settings from "./settings.json"; import esm from "esm"; import cjs from "cjs";',
    ),
    "node_modules/esm/package.json": { type: "module", exports: { import: "./index.js" } },
    "node_modules/esm/index.js": 'export default "esm";',
    "node_modules/cjs/data.txt": "read beside the package",
    "node_modules/cjs/index.js":
      'try { require("optional"); } catch {} module.exports = () => require("fs").readFileSync(__dirname + "/data.txt", "utf8");',
  });
  mkdirSync(project.path("far/away"), { recursive: true });
  symlinkSync(project.path("app"), project.path("far/away/link"));
  expect(await outputOf(project, "far/away/link/graph.ts")).toEqual({
    place: [`file://${project.path("app/lib/place.ts")}`, project.path("app/lib")],
    own: project.path("app"),
    level: 3,
    limit: 5,
    esm: "esm",
    cjs: "read beside the package",
    cwd: project.dir,
  });
});

test("the same source in another folder is the same definition", async () => {
  const project = projectOf({
    "one/graph.ts": giving("[b, import.meta.url]", 'import b from "./lib/b";'),
    "one/lib/b.ts": "export default __dirname;",
  });
  cpSync(project.path("one"), project.path("two/deeper"), { recursive: true });
  const [one, two] = await project.json("validate one/graph.ts two/deeper/graph.ts");
  expect([one.valid, one.definition]).toEqual([true, two.definition]);
});

test("a run resumes from its bundle when the source is gone; a package that stayed outside must be there", async () => {
  const project = projectOf({
    "package.json": { freshet: { external: ["listed"] } },
    "helper.ts": "export const helper = 'helper';",
    "node_modules/pure/index.js": "exports.pure = 'pure';",
    "node_modules/listed/index.js": "exports.listed = 'listed';",
    "graph.ts": `import { graph } from "freshet"; import * as fs from "node:fs"; import Database from "better-sqlite3";
      import { helper } from "./helper"; import { pure } from "pure"; import { listed } from "listed";
      export default graph({ name: "g" }).asset("a", async () => {
        if (!fs.existsSync("go")) await new Promise(() => fs.appendFileSync("began", "\\n"));
        return [helper, pure, listed, new Database(":memory:").prepare("SELECT 6 * 7").pluck().get()];
      });`,
  });
  symlinkSync(join(repository, "node_modules/better-sqlite3"), project.path("node_modules/better-sqlite3"));
  const runs = ["first", "second"].map((partition) => project.startRun(`--partition ${partition}`));
  await until(() => project.lines("began").length === 2);
  for (const run of runs) run.child.kill("SIGKILL");
  await Promise.all(runs.map(({ ended }) => ended));
  project.write("go");
  expect([...new Set(project.storedBytes().match(/SqliteError|\.(listed|pure) =/g))]).toEqual([".pure ="]);
  for (const gone of ["graph.ts", "helper.ts", "node_modules/pure"]) rmSync(project.path(gone), { recursive: true });

  expect(await project.run("--partition first")).toMatchObject({
    exit: 0,
    stderr: expect.stringContaining("resuming g/first from the stored definition"),
  });
  expect(await project.json("output g first a")).toEqual([["helper", "pure", "listed", 42]]);
  mkdirSync(project.path("away"));
  renameSync(project.path("node_modules/better-sqlite3"), project.path("away/better-sqlite3"));
  expect((await project.run()).stdout).toMatch(
    /needs the package better-sqlite3, .* not installed .*; run "npm install better-sqlite3"/,
  );
  expect(await project.run()).toMatchObject({ exit: 1, stdout: "" });
});

test("of several graphs, run takes one by name, and validate and publish take all", async () => {
  const project = new Script(
    'export default ["sales", "stock"].map((name) => graph({ name }).asset(name, () => { throw 1; }));',
  );
  expect((await project.freshet("validate graph.ts")).stdout).toBe("sales: 1 node, 0 edges\nstock: 1 node, 0 edges\n");
  expect((await project.json("publish graph.ts")).map(({ graph, outcome }) => [graph, outcome])).toEqual([
    ["sales", "published"],
    ["stock", "published"],
  ]);
  expect(await project.run()).toMatchObject({
    exit: 2,
    stderr: "error: graph.ts has the graphs sales, stock; pick one with --graph NAME\n",
  });
  expect(await project.run("--graph stok")).toMatchObject({
    exit: 2,
    stderr: expect.stringContaining('did you mean "stock"?'),
  });
  expect((await project.run("--graph stock")).stderr).toContain("freshet run graph.ts --graph stock --stale");
});

const errorsOf = async (project) =>
  (await project.json("validate graph.ts"))[0].faults.map(({ file, line, column, length, text, message, hint }) =>
    [`${file}:${line} ${text.slice(column - 1, column - 1 + length)}`, message, hint].filter(Boolean).join(" | "),
  );

test("every error in a script's graph is reported in the script's terms, at its position", async () => {
  const project = new Script(`export default graph({ name: "g", timeZone: "UTC" })
    .asset("orders", { retryDelay: 5, triggerRule: "all_done" }, () => 1)
    .asset("b", { consumes: ["orders", "ordrs"], cwd: "x", produces: "c" }, () => 1)
    .task("c", { isolate: true, schema: {} }, shell({ comand: "true" }))
    .task("d", { each: "d" }, shell({ command: "echo {{ partition.date }} " + process.env.API_TOKEN }))
    .task("e", { retries: 1 });`);
  Object.assign(project.env, { API_TOKEN: "0123456789", WRITTEN_PASSWORD: "all_done" });
  expect(await errorsOf(project)).toEqual([
    'graph.ts:2 timeZone | the graph: unknown key "timeZone" | did you mean "timezone"?',
    expect.stringMatching(/^graph.ts:3 retryDelay \| node "orders": "retryDelay" must be a duration, not the number 5/),
    'graph.ts:3 triggerRule | node "orders": an asset node cannot have "triggerRule" | it runs when all of its inputs have succeeded',
    'graph.ts:4 "ordrs" | node "b": no node produces "ordrs" | did you mean "orders"?',
    expect.stringMatching(/^graph.ts:4 cwd \| node "b": "cwd" is for programs/),
    expect.stringMatching(/^graph.ts:4 produces \| node "b": unknown key "produces"/),
    expect.stringMatching(/^graph.ts:5 isolate \| node "c": "isolate" is for functions/),
    expect.stringMatching(/^graph.ts:5 schema \| node "c": "schema" is not a Standard Schema/),
    'graph.ts:5 comand | node "c": unknown key "comand" | did you mean "command"?',
    expect.stringMatching(/^graph.ts:6 task \| node "d": it holds the value of API_TOKEN, which would be stored/),
    'graph.ts:6 each | node "d": it is in a cycle: d -> d | remove one of these edges',
    `graph.ts:6 {{ partition.date }} | node "d": "partition.date" needs a time partition | add partition: "daily" to the graph's options`,
    expect.stringMatching(/^graph.ts:7 task \| node "e": its body must be a function or an operator/),
  ]);
});

test.each([
  ['const é = import.meta.url; import "nope";', 'lib.ts:1 "nope" | Could not resolve "nope" | run "npm install nope"'],
  ["let a = 1;\nlet b = (;", 'lib.ts:2 ; | Unexpected ";"'],
  [
    'import { grap } from "freshet"; grap();',
    'lib.ts:1 grap | No matching export in "freshet" for import "grap" | did you mean "graph"?',
  ],
  ["type T = 1;\nawait 0;\nJSON.parse('{' as string);", "lib.ts:3 parse | SyntaxError: "],
  ["\nprocess.exit(0);", "lib.ts:2 exit | it called process.exit(0)"],
  ["\nPromise.reject(new Error('left'));", "lib.ts:2 new | Error: left"],
  ["setInterval(() => {}, 1000);", "graph.ts:1 import | it has no default export"],
  [Buffer.from("// caf\xe9", "latin1"), "lib.ts:1 \ufffd | the file is not UTF-8 text"],
])("a file that does not load says where: %j", async (lib, error) => {
  const faults = await errorsOf(projectOf({ "graph.ts": 'import "./lib";', "lib.ts": lib }));
  expect(faults.map((text) => text.slice(0, error.length))).toEqual([error]);
});
