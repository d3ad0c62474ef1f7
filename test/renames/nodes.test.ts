// Renames of nodes and assets, through the command.
import { expect, test } from "vitest";
import { idempotencyKey } from "../../src/core/runs/ids.js";
import { Project, Script, sh } from "../support/project.js";

/** A node that notes each of its attempts in the file `ran`. Its code does not mention its name. */
const step = (name, mark, rest = {}, output = `'"${mark}"'`) =>
  sh(name, `echo ${mark} >> ran; echo log of ${mark} >&2; echo ${output}`, rest);
const asset = (name, mark, rest) => step(name, mark, { produces: name, ...rest });

const plan = async (project, flags = "") =>
  (await project.json(`plan ${project.file} ${flags}`.trim())).map(({ node }) => node);

async function ok(project, line) {
  const result = await project.freshet(line);
  expect(result.exit, result.stderr).toBe(0);
  return result;
}

async function ranOnce(nodes, graph) {
  const project = new Project(nodes, graph);
  await ok(project, "run graph.toml");
  return project;
}

/** Saves other nodes, and checks that moving the run to them runs only those marks. */
async function moveTo(project, nodes, marks = [], flags = "") {
  const before = project.lines("ran").length;
  project.graph(nodes);
  const result = await ok(project, `run graph.toml --stale ${flags}`.trim());
  expect(project.lines("ran").slice(before).sort()).toEqual(marks);
  expect(await plan(project)).toEqual([]);
  return result;
}

test("an old run is found by the new names, and keeps its history", async () => {
  const project = await ranOnce([asset("orders", "o"), step("mail", "m", { after: ["orders"] })]);
  await ok(project, "run graph.toml --rerun orders");
  project.graph([
    asset("sales", "o", { renamed_from: "orders" }),
    step("send", "m", { after: ["sales"], renamed_from: "mail" }),
  ]);
  expect(await plan(project)).toEqual([]);
  expect(Object.keys(await project.nodes()), "a plan records nothing").toEqual(["orders", "mail"]);
  expect((await project.json("why g none sales"))[0]).toMatchObject({ state: "succeeded" });

  await ok(project, "run graph.toml");
  expect(project.lines("ran")).toHaveLength(4);
  expect(await project.states()).toEqual({ sales: "succeeded", send: "succeeded" });
  expect(await project.output("sales")).toBe('"o"');
  expect((await ok(project, "logs g none send --rerun 0")).stdout).toBe("log of m\n");
  expect((await project.json("history g none sales")).map(({ node, rerun }) => `${node} ${rerun}`)).toEqual([
    "sales 0",
    "sales 1",
  ]);
  expect(await project.json("assets")).toMatchObject([{ asset: "sales", node: "sales", partition: "none" }]);
  expect(Object.keys(await project.records("swale/assets/sales/"))).toEqual(["swale/assets/sales/none"]);
  expect(Object.keys(await project.records("swale/tasks/g/none/se"))).toEqual(["swale/tasks/g/none/send"]);

  await ok(project, ["mark", "g", "none", "send", "--output", "7"]);
  expect(await project.output("send")).toBe("7");
  await ok(project, "rerun g none send");
  await ok(project, "run graph.toml");
  expect(project.lines("ran").slice(4)).toEqual(["m"]);
  expect(await project.json("history g none send")).toHaveLength(4);
});

test("a rename can lose its line, be chained, and be undone", async () => {
  const project = await ranOnce([asset("a", "x"), step("t", "t")]);
  await moveTo(project, [asset("b", "x", { renamed_from: "a" }), step("u", "t", { renamed_from: "t" })]);
  await moveTo(project, [asset("b", "x"), step("u", "t")]);
  await moveTo(project, [asset("c", "x", { renamed_from: "b" }), step("v", "t", { renamed_from: "u" })]);
  expect(await project.states()).toEqual({ c: "succeeded", v: "succeeded" });
  expect((await project.freshet("output g none a")).stderr).toContain('no node "a"; it was renamed to "c"');
  await moveTo(project, [asset("a", "x"), step("t", "t", { renamed_from: "v" })]);
  expect(await project.states()).toEqual({ a: "succeeded", t: "succeeded" });
});

test("a node whose asset keeps its name needs no line, and nor does the asset's only check", async () => {
  const nodes = (load, check) => [
    step(load, "l", { produces: "orders" }),
    step(check, "c", { checks: "orders" }),
    step("sum", "s", { produces: "total", consumes: ["orders"] }),
  ];
  const project = await ranOnce(nodes("load", "has_rows"));
  await moveTo(project, nodes("fetch", "not_empty"));
  expect(await project.output("fetch")).toBe('"l"');
  expect(await project.json("history g none not_empty")).toHaveLength(1);
});

test("a check that comes back is not taken for another one that goes", async () => {
  const nodes = (...checks) => [asset("orders", "o"), ...checks.map((name) => step(name, name, { checks: "orders" }))];
  const project = await ranOnce(nodes("first", "second"));
  await moveTo(project, nodes("second"));
  await moveTo(project, nodes("first"), ["first"]);
  expect(await project.json("history g none first")).toMatchObject([{ task_id: "g-none-first-r0" }, { rerun: 1 }]);
});

test("a plain name is that of the node or of its asset, and a table gives both", async () => {
  const project = await ranOnce([step("load", "l", { produces: "orders" })]);
  await moveTo(project, [step("load", "l", { produces: "sales", renamed_from: "orders" })]);
  const { stderr } = await moveTo(project, [step("fetch", "l", { produces: "sales", renamed_from: "load" })]);
  expect(stderr).not.toContain("warning");
  await moveTo(project, [step("get", "l", { produces: "deals", renamed_from: { get: "fetch", deals: "sales" } })]);
  expect(await project.json("assets")).toMatchObject([{ asset: "deals", node: "get", partition: "none" }]);
});

test("an old name can be used for something new, with or without history", async () => {
  const nodes = [asset("raw", "old", { renamed_from: "orders" }), asset("orders", "new", { consumes: ["raw"] })];
  const project = await ranOnce([asset("orders", "old")]);
  await moveTo(project, nodes, ["new"]);
  const fresh = await ranOnce(nodes);
  for (const each of [project, fresh]) {
    const { stderr } = await moveTo(each, [...nodes, step("more", "more")], ["more"]);
    expect(stderr).not.toContain("warning");
    expect([await each.output("raw"), await each.output("orders")]).toEqual(['"old"', '"new"']);
    expect(await each.records("swale/assets/")).toMatchObject({
      "swale/assets/raw/none": { output: "old" },
      "swale/assets/orders/none": { output: "new" },
    });
  }
  expect(await project.json("history g none orders")).toHaveLength(1);
});

test("two names can be swapped", async () => {
  const project = await ranOnce([asset("a", "1"), asset("b", "2")]);
  const swapped = [asset("b", "1", { renamed_from: "a" }), asset("a", "2", { renamed_from: "b" })];
  await moveTo(project, swapped);
  await moveTo(project, [...swapped, step("more", "more")], ["more"]);
  expect([await project.output("b"), await project.output("a")]).toEqual(['"1"', '"2"']);
});

test("the stored output of a node with several assets is read under the new names", async () => {
  const nodes = (part, renamed_from) => [
    sh("split", "echo split >> ran; cat parts.json", { produces: [part, "rejects"], renamed_from }),
    sh("count", `echo count >> ran; echo {{ upstream.${part} }}`, { produces: "count", consumes: [part] }),
  ];
  const project = new Project(nodes("clean"));
  project.write("parts.json", '{"clean":5,"rejects":1}');
  await ok(project, "run graph.toml");
  project.graph(nodes("good", { good: "clean" }));
  await ok(project, "run graph.toml --rerun count");
  expect(project.lines("ran")).toEqual(["split", "count", "count"]);
  expect([await project.output("split"), await project.output("count")]).toEqual(['{"good":5,"rejects":1}', "5"]);

  project.write("parts.json", '{"clean":"other","good":6,"rejects":2}');
  await ok(project, "run graph.toml --rerun split");
  expect([await project.output("split"), await project.output("count")]).toEqual([
    '{"clean":"other","good":6,"rejects":2}',
    "6",
  ]);
  expect(await project.records("swale/assets/good/")).toMatchObject({ "swale/assets/good/none": { output: 6 } });
});

test("a mapped node keeps its members", async () => {
  const nodes = (list, each, renames) => [
    sh(list, "echo [1,2,3]", { produces: list, renamed_from: renames && "list" }),
    sh(each, "echo {{ item }} >> ran; test {{ item }} != 2 -o -e fixed && echo {{ item }}", {
      after: [list],
      each: `{{ upstream.${list} }}`,
      renamed_from: renames && "work",
    }),
  ];
  const project = new Project(nodes("list", "work"));
  expect((await project.run()).exit).toBe(1);
  project.write("fixed");
  project.graph(nodes("items", "handle", true));
  await ok(project, "run graph.toml --retry-failed");
  expect(project.lines("ran").sort()).toEqual(["1", "2", "2", "3"]);
  expect(await project.output("handle")).toBe("[1,2,3]");
});

test("a task sees its new name, and gets its idempotency key from its id", async () => {
  const note = (name, rest) => sh(name, "echo $FRESHET_NODE $FRESHET_IDEMPOTENCY_KEY {{ run.key }} >> ran", rest);
  const project = await ranOnce([note("a")]);
  project.graph([note("b", { renamed_from: "a" })]);
  await ok(project, "run graph.toml --rerun b");
  const { id } = (await project.records("swale/runs/"))["swale/runs/g/none"];
  const key = idempotencyKey(id, "a", undefined, 1);
  expect(project.lines("ran")[1]).toBe(`b ${key} ${key}`);
});

test("a partial run keeps its targets, and `once` its result", async () => {
  const project = new Project([step("a", "a", { once: true }), step("b", "b")]);
  await ok(project, "run graph.toml --only a");
  project.graph([step("c", "a", { once: true, renamed_from: "a" }), step("b", "b")]);
  await ok(project, "run graph.toml --only c --all");
  expect(await project.states()).toEqual({ c: "succeeded", b: "omitted" });
  await ok(project, "run graph.toml --only c --rerun c");
  expect(project.lines("ran")).toEqual(["a", "a"]);
});

test("a line that comes after a publish without it still finds the history", async () => {
  const project = await ranOnce([asset("a", "x")]);
  for (const rest of [{}, { description: "edited" }, { renamed_from: "a" }]) {
    project.graph([asset("b", "x", rest)]);
    await ok(project, "publish graph.toml");
  }
  expect(await plan(project)).toEqual([]);
  expect(await project.output("b")).toBe('"x"');
});

test.each([
  ["asset", asset],
  ["node", step],
])("a rename onto the name of another %s with results needs consent", async (kind, make) => {
  const project = await ranOnce([make("orders", "old"), make("orders_v2", "new")]);
  const nodes = [make("orders", "new", { renamed_from: "orders_v2" })];
  project.graph(nodes);
  const problem = `the ${kind} "orders" has results of its own, which those of "orders_v2" would replace`;
  expect(await project.run("--stale")).toMatchObject({ exit: 1, stderr: expect.stringContaining(problem) });
  expect((await ok(project, "plan graph.toml")).stderr).toContain(problem);
  expect(await project.output("orders")).toBe('"old"');
  await ok(project, "run graph.toml --take-assets");
  expect(Object.keys(await project.nodes())).toEqual(["orders-replaced", "orders"]);
  await moveTo(project, nodes);
  expect(await project.output("orders")).toBe('"new"');
});

test("a rename cannot take another graph's asset unasked, nor its name", async () => {
  const project = await ranOnce([asset("a", "a"), asset("taken", "t")]);
  const other = (node) => project.graph([node], { name: "h" }, "h.toml");
  other(asset("mine", "m"));
  await ok(project, "run h.toml");
  other(asset("taken", "m", { renamed_from: "mine" }));
  expect((await project.freshet("run h.toml --take-assets")).stderr).toContain(
    'to "taken", which belongs to the graph "g"',
  );
  other(asset("b", "a", { renamed_from: "a" }));
  expect((await project.freshet("run h.toml")).stderr).toContain('the asset "a" belongs to the graph "g"');
  await ok(project, "run h.toml --take-assets --stale");
  expect((await project.run()).stderr).toContain('the asset "a" belongs to the graph "h"');
});

test("a line that matches nothing is a warning, except in a store that does not know the graph", async () => {
  const nodes = [asset("sales", "o", { renamed_from: "ordrs" })];
  expect((await new Project(nodes).run()).stderr).toBe("");
  const project = await ranOnce([asset("orders", "o")]);
  project.graph(nodes);
  expect((await ok(project, "plan graph.toml")).stderr).toMatch(
    /"sales" is renamed from "ordrs", but .* did you mean "orders"/,
  );
});

test.each([
  [[asset("a", "x", { renamed_from: "a" })], /graph.toml:\d+:\d+: .*cannot be renamed from its own name/],
  [
    [step("a", "x", { renamed_from: "z" }), step("b", "x", { renamed_from: "z" })],
    /node "b": "a" is renamed from "z" too/,
  ],
  [[step("n", "x", { produces: ["a", "b"], renamed_from: { a: "z", b: "z" } })], /"a" is renamed from "z" too/],
  [[asset("a", "x", { renamed_from: { z: "a" } })], /"z" is not the name of this node[\s\S]*the new name goes first/],
  [[asset("a", "x", { renamed_from: ["z"] })], /must be a name, or a table from new names to old ones/],
  [[asset("a", "x", { renamed_from: "Old" })], /must be one or more of a-z/],
])("validate refuses a rename that cannot be right: %#", async (nodes, problem) => {
  expect(await new Project(nodes).freshet("validate graph.toml")).toMatchObject({
    exit: 1,
    stderr: expect.stringMatching(problem),
  });
});

test("commands that rename at once agree on the ids", { tags: "slow" }, async () => {
  const project = new Project([asset("a", "old")], { partition: "daily" });
  await ok(project, "run graph.toml --partition 2026-01-01");
  project.graph([asset("b", "old", { renamed_from: "a" }), asset("a", "new")], { partition: "daily" });
  const runs = [1, 2, 3, 4].map((day) => project.startRun(`--stale --partition 2026-01-0${day}`).ended);
  for (const { exit, stderr } of await Promise.all(runs)) expect(exit, stderr).toBe(0);
  expect(project.lines("ran").sort().join()).toBe("new,new,new,new,old,old,old,old");
  expect(await plan(project, "--from 2026-01-01 --to 2026-01-04")).toEqual([]);
});

test("thousands of renames are kept in a blob, which a backup has", { tags: "slow" }, async () => {
  const nodes = (prefix, old) =>
    Array.from({ length: 1500 }, (_, at) =>
      sh(prefix + at, "echo 1", { produces: prefix + at, renamed_from: old && old + at }),
    );
  const project = new Project(nodes("first_"));
  await ok(project, "run graph.toml --only first_7");
  project.graph(nodes("second_", "first_"));
  await ok(project, "publish graph.toml");
  expect((await project.records("freshet/asset_names"))["freshet/asset_names"]).toEqual({ blob: expect.any(String) });
  await ok(project, "backup saved");
  await ok(project, "restore saved --store other");
  expect((await ok(project, "output g none second_7 --store other")).stdout).toBe("1\n");
});

test("TypeScript graphs rename with renamedFrom, and functions see the new names", async () => {
  const code = (orders, clean, options = ["", ""]) => `export default graph({ name: "g" })
    .asset("${orders}", { ${options[0]} }, () => (note("ran", "orders"), 2))
    .assets("split", { produces: ["${clean}", "rejects"], ${options[1]} }, () => (note("ran", "split"), { ${clean}: 3, rejects: 0 }))
    .asset("total", { consumes: ["${orders}", "${clean}"] }, ({ inputs }) => (note("ran", "total"), inputs.${orders} * inputs.${clean}));`;
  const project = new Script(code("orders", "clean"));
  await ok(project, "run graph.ts");
  project.write(
    "graph.ts",
    new Script(code("sales", "good", ['renamedFrom: "orders"', 'renamedFrom: { good: "clean" }'])).read("graph.ts"),
  );
  await ok(project, "run graph.ts --rerun total");
  expect(project.lines("ran").sort()).toEqual(["orders", "split", "total", "total"]);
  expect([await project.output("sales"), await project.output("total")]).toEqual(["2", "6"]);
  expect(await plan(project)).not.toContain("sales");
});
