// A function depends on the helpers that it can reach and on the files that it reads, and on nothing else.
// @module-tag tools
import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Script } from "../support/project.js";
import { days, planned, runStale, writeAll } from "./plans.js";

const head =
  'import { graph } from "freshet"; import * as fs from "node:fs"; import { readFile } from "node:fs/promises";\n';

/** By node: its helpers, in which `@` stands for a value, and its function. */
const reaches = {
  direct: ["const direct = () => @;", "() => direct()"],
  indirect: ["function inner() { return @; } function outer() { return inner(); }", "() => outer()"],
  constant: ["const limit = @;", "() => limit"],
  by_name: ["function byName() { return step(); } const step = () => @;", "byName"],
  method: ["class Rates { get() { return @; } } const rates = new Rates();", "() => rates.get()"],
  assigned: ["let mode = 0; mode = @;", "() => mode"],
  filled: ["const table = new Map(); table.set('a', @);", "() => table.get('a')"],
  filled_by_call: ["const list = []; const add = (x) => list.push(x); add(@);", "() => list"],
  filled_as_argument: ["const options = {}; function setUp(o) { o.a = @; } setUp(options);", "() => options"],
  through_result: ["const state = {}; const stateOf = () => state; stateOf().a = @;", "() => state.a"],
  through_setter: [
    "const pair = (() => { let a; return { get: () => a, set(x) { a = x; } }; })(); const { get, set } = pair; set(@);",
    "() => get()",
  ],
  made: ["const maker = (n) => () => n;", "maker(@)"],
  imported: ["import { imported } from './imported.js';", "() => imported()"],
  from_json: ["import settings from './settings.json';", "() => settings.a"],
  from_package: ["import { packaged } from 'packaged';", "() => packaged()"],
};

test("an edit of a helper makes stale exactly the function that reaches it", async () => {
  const project = new Script();
  const write = (edited, more = "") => {
    const textFor = (name) => (name === edited ? "2" : "1");
    const parts = Object.entries(reaches).map(([name, [helpers, body]]) =>
      `${helpers}\ng.asset("${name}", ${body});`.replaceAll("@", textFor(name)),
    );
    writeAll(project, {
      "graph.ts": `${head}${more}\nconst g = graph({ name: "g" });\n${parts.join("\n")}\nexport default g;`,
      "imported.js": `export const imported = () => ${textFor("imported")}; export const other = () => "${edited}";`,
      "settings.json": `{"a": ${textFor("from_json")}}`,
      "node_modules/packaged/index.js": `exports.packaged = () => ${textFor("from_package")};`,
    });
  };
  write();
  await runStale(project);
  // The bundler renames variables when others of their names come.
  writeAll(project, {
    "more.js": "export const limit = 5, inner = () => limit, message = () => 'reworded' + inner();",
  });
  write(undefined, "import { message } from './more.js'; console.error(message());");
  expect(await planned(project)).toEqual({});
  for (const name of Object.keys(reaches)) {
    write(name);
    expect(Object.keys(await planned(project)), name).toEqual([name]);
  }
});

test("the nodes of a loop, a factory or a class go by their own values", async () => {
  const project = new Script();
  const write = (tables, second, size, rate = 1) =>
    project.write(
      "graph.ts",
      `${head}const g = graph({ name: "g" }); const rate = ${rate};
      for (const { name, limit } of ${JSON.stringify(tables)}) g.asset(name, () => limit * rate);
      function add(name, options) { g.asset(name, () => options.size); }
      add("first", { size: 1 }); add("second", { size: ${second} });
      class Job { constructor(size) { this.size = size; } addTo(g) { g.asset("job", () => this.size); } }
      new Job(${size}).addTo(g);
      export default g;`,
    );
  const orders = { name: "orders", limit: 1 };
  write([orders, { name: "users", limit: 1 }], 1, 1);
  await runStale(project);
  write([{ name: "added", limit: 1 }, orders, { name: "users", limit: 2 }], 2, 2);
  expect(Object.keys(await planned(project))).toEqual(["added", "users", "second", "job"]);
  write([orders], 1, 1, 2);
  expect(Object.keys(await planned(project))).toEqual(["orders"]);
});

test("what sets up the whole process counts for every function", async () => {
  const project = new Script();
  const write = (zone, effect) =>
    writeAll(project, {
      "graph.ts": `${head}import "effect"; process.env.TZ = "${zone}";\nexport default graph({ name: "g" }).asset("a", () => 1);`,
      "node_modules/effect/index.js": `globalThis.effect = ${effect};`,
    });
  write("UTC", 1);
  await runStale(project);
  for (const edit of [
    ["Asia/Tokyo", 1],
    ["UTC", 2],
  ]) {
    write(...edit);
    expect(await planned(project)).toEqual({ a: "a helper that it uses changed" });
  }
});

test("a file counts for the functions that read it, or that use what was read from it", async () => {
  const project = new Script();
  writeAll(project, {
    "graph.ts": `${head}import { execFileSync } from "node:child_process";
      const settings = JSON.parse(fs.readFileSync("settings.json", "utf8"));
      const awaited = await readFile("awaited.txt", "utf8");
      let cache; const cached = () => (cache ??= fs.readFileSync("cached.txt", "utf8"));
      export default graph({ name: "g", partition: "daily" })
        .asset("at_load", () => settings).asset("awaits", () => awaited)
        .asset("sql", () => readFile(new URL("./q.sql", import.meta.url), "utf8"))
        .asset("own", ({ partition }) => fs.readFileSync(partition.date + ".csv", "utf8"))
        .asset("first", () => cached()).asset("second", { after: ["first"] }, () => cached())
        .asset("child", () => void execFileSync("python3", ["-c", "import rates"]))
        .asset("logs", () => (fs.appendFileSync("run.log", "x"), fs.readFileSync("run.log").length > 0))
        .asset("none", () => 1);`,
  });
  const files = ["settings.json", "awaited.txt", "cached.txt", "q.sql", "2026-09-01.csv", "rates.py", "run.log"];
  for (const file of [...files, "2026-09-02.csv"]) project.write(file, "1");
  await runStale(project, `${days(1, 2)} --concurrency 1`);
  expect(await planned(project, days(1, 2))).toEqual({});
  for (const file of files) project.write(file, "2");
  const ofCode = (day) => ({
    [`${day} at_load`]: "settings.json changed",
    [`${day} awaits`]: "awaited.txt changed",
    [`${day} sql`]: "q.sql changed",
    [`${day} child`]: "rates.py changed",
  });
  expect(await planned(project, days(1, 2))).toEqual({
    ...ofCode(1),
    ...ofCode(2),
    "1 own": "2026-09-01.csv changed",
    "2 first": "cached.txt changed",
    "2 second": "cached.txt changed",
  });
});

test("a daemon reruns a function for its shipped SQL, and loads its script again for settings that changed", async () => {
  const project = new Script(`const rate = fs.readFileSync("rate.txt", "utf8");
    export default graph({ name: "g", partition: "daily", files: ["sql"] })
      .asset("a", () => rate + fs.readFileSync(new URL("./sql/q.sql", import.meta.url), "utf8"));`);
  writeAll(project, { "sql/q.sql": "a", "rate.txt": "1" });
  await project.freshet("publish graph.ts");
  await startDaemon(project, "--no-web");
  const made = async () => {
    expect(await project.freshet(`backfill g ${days(1, 1)} --stale --wait`)).toMatchObject({ exit: 0 });
    return JSON.parse((await project.freshet("output g 20260901 a")).stdout);
  };
  expect(await made()).toBe("1a");
  project.write("rate.txt", "2");
  expect(await made()).toBe("2a");
  project.write("sql/q.sql", "b");
  await project.freshet("publish graph.ts");
  expect(await made()).toBe("2b");
});

test("two workspaces each get their own version of a package that stays outside the bundle", async () => {
  const project = new Script(`import { version as a } from "p1"; import { version as b } from "p2";
    export default graph({ name: "g" }).asset("both", () => [a, b]);`);
  project.write("node_modules/.keep");
  for (const version of [1, 2]) {
    writeAll(project, {
      [`packages/p${version}/index.js`]: 'import d from "@db/driver/part.js"; export const version = d.version;',
      [`packages/p${version}/node_modules/@db/driver/package.json`]: '{"name": "@db/driver", "gypfile": true}',
      [`packages/p${version}/node_modules/@db/driver/part.js`]: `exports.version = ${version};`,
    });
    symlinkSync(`../packages/p${version}`, project.path(`node_modules/p${version}`));
  }
  await runStale(project);
  expect(await project.output("both")).toBe("[1,2]");
});
