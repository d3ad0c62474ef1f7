// What works in Node must work in a bundle.
import { expect, test } from "vitest";
import { bundleScript } from "../../src/definition/typescript/bundle/bundler.js";
import { runnableOf } from "../../src/definition/typescript/runnable/runnable.js";
import { planned } from "../staleness/plans.js";
import { Script } from "../support/project.js";

function projectOf(files) {
  const project = new Script();
  for (const [name, content] of Object.entries(files))
    project.write(name, content.constructor === Object ? JSON.stringify(content) : content);
  return project;
}

async function outputOf(project, node = "a") {
  const { exit, stdout, stderr } = await project.run();
  expect(exit, stdout + stderr).toBe(0);
  return JSON.parse(await project.output(node));
}

const passedAsText = {
  "node_modules/pool/index.js": "exports.square = function (n) { const times = (a) => a * a; return times(n); };",
  "node_modules/rates/package.json": { type: "module", main: "index.js" },
  "node_modules/rates/index.js": "export const rate = 5;",
  "own-require.mjs": `import { createRequire } from "node:module"; const require = createRequire(import.meta.url);
export function separator() { return require("node:path").sep; }`,
  "loading.cjs": `exports.required = function () { return require("pool").square(2); };
exports.imported = async function () { return (await import("rates")).rate + (await import("pool")).default.square(3); };`,
  "twins.mjs": "export class Shape {} export function twice() {} export const half = () => {};",
  "work.mjs": `import { Worker } from "node:worker_threads";
import pool from "pool";
import { separator } from "./own-require.mjs";
import loading from "./loading.cjs";
import * as twins from "./twins.mjs";
class Shape { static make() { return new Shape(); } }
class Plain { size() { const one = () => 1; return one(); } }
function work() {
  function twice(n) { return n * 2; }
  function own() {}
  const half = (n) => n / 2, third = async function () {}, named = function inner() {};
  class Local { static kind = this.name; #hidden = () => {}; field = () => {}; hidden() { return this.#hidden; } }
  const Anonymous = class {}, table = { key: () => {}, "a b": function* () {}, method(given = () => {}) { return given; } };
  let later; later ??= () => {};
  const all = [twice, own, half, third, named, Local, Anonymous, table.key, table["a b"], table.method(), later];
  const names = [...all, new Local().field, new Local().hidden()].map(({ name }) => name);
  return [twice(half(42)), Local.kind, require("node:path").basename("a/b"), '__name(x, "x")', ...names];
}
const inWorker = (code) => new Promise((resolve, reject) =>
  new Worker(\`Promise.resolve(eval(\${JSON.stringify(code)})).then((value) => require("node:worker_threads").parentPort.postMessage(value))\`, { eval: true })
    .on("message", resolve).on("error", reject));
export const results = async () => [
  await inWorker(\`(\${work})()\`),
  await inWorker(\`(\${pool.square})(3)\`),
  await inWorker(\`\${Plain}; new Plain().size()\`),
  await inWorker(\`(\${Shape}).make().constructor.name\`),
  ...(await Promise.all([separator, loading.required, loading.imported].map((each) => inWorker(\`(\${each})()\`)))),
  [separator(), loading.required(), await loading.imported()],
  [Shape, Plain, work, ...Object.values(twins)].map(({ name }) => name).sort(),
];`,
  "graph.ts": `import { graph } from "freshet"; import { results } from "./work.mjs";
export default graph({ name: "g" }).asset("a", () => results());`,
};

test("a function or a class that is passed as text gives what it gives in Node, and names are as in Node", async () => {
  const project = projectOf(passedAsText);
  project.write("plain.mjs", 'import { results } from "./work.mjs"; console.log(JSON.stringify(await results()));');
  const inNode = JSON.parse((await project.spawn(process.execPath, ["plain.mjs"]).ended).stdout);
  expect(inNode[0].slice(0, 5)).toEqual([42, "Local", "b", '__name(x, "x")', "twice"]);
  expect(await outputOf(project)).toEqual(inNode);
});

test("the code that runs keeps its lines, and a function's text leads back to the stored bundle's", async () => {
  const bundle = await bundleScript(projectOf(passedAsText).path("graph.ts"));
  const { code, storedText } = runnableOf(bundle, "/", []);
  expect(code.split("\n")).toHaveLength(bundle.code.split("\n").length);
  const [running, stored] = [code, bundle.code].map((each) => /^function work\(\) \{.*?^\}/ms.exec(each)[0]);
  expect(running).not.toBe(stored);
  expect(storedText(running)).toBe(stored);
});

test("a native CommonJS package gives its names as a bundled one does, and an ES module's stay live", async () => {
  const exported =
    "const all = function main() {}; all.Database = class Database {}; all['a-b'] = 1; module.exports = all;";
  const using = (name) => `import main, { Database, "a-b" as dashed, absent } from "${name}";
import * as whole from "${name}";
import { Database as Part } from "${name}/part.js";
export { Database as Again } from "${name}";
export const seen = async () => [main.name, Database.name, dashed, typeof absent, whole.Database.name,
  Object.keys(whole).sort(), Part.name, (await import("${name}")).Database.name];`;
  const project = projectOf({
    ...Object.fromEntries(
      ["plain", "native"].flatMap((name) => [
        [`node_modules/${name}/package.json`, { name, gypfile: name === "native" }],
        [`node_modules/${name}/index.js`, exported],
        [`node_modules/${name}/part.js`, exported],
        [`${name}.ts`, using(name)],
      ]),
    ),
    "node_modules/modern/package.json": { name: "modern", gypfile: true, type: "module", main: "index.js" },
    "node_modules/modern/index.js": "export let count = 0; export const raise = () => count++;",
    "graph.ts": `import { graph } from "freshet"; import { count, raise } from "modern";
import * as plain from "./plain"; import * as native from "./native";
export default graph({ name: "g" }).asset("a", async () => [await plain.seen(), await native.seen(), native.Again.name, raise(), count]);`,
  });
  const [bundled, native, ...rest] = await outputOf(project);
  expect(native).toEqual(bundled);
  expect([native[1], ...rest]).toEqual(["Database", "Database", 0, 1]);
});

test("a file of SQL is its text, and an edit makes only its users stale", async () => {
  const text = "select '`$é`\\n'\n// from t\n";
  const project = projectOf({
    "node_modules/trim/index.js": "exports.trim = (text) => text;",
    "marked.sql": `\ufeff${text}`,
    "wide.sql": Buffer.from(`\ufeff${text}`, "utf16le"),
    "empty.sql": "",
    "graph.ts": `import { graph } from "freshet"; import marked from "./marked.sql"; import { trim } from "trim";
import empty from "./empty.sql"; import wide from "./wide.sql";
export default graph({ name: "g" }).asset("a", () => [marked, trim(wide)]).asset("b", () => empty).asset("c", () => 1);`,
  });
  expect(await outputOf(project)).toEqual([text, text]);
  for (const [file, stale] of [
    ["marked.sql", ["a"]],
    ["empty.sql", ["a", "b"]],
  ]) {
    project.write(file, "select 2");
    expect(Object.keys(await planned(project))).toEqual(stale);
  }
});
