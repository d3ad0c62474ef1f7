// `plan` and other commands suggest `renamed_from` where a node, an asset or a graph looks like one that is gone.
import { expect, test } from "vitest";
import { Project, Script, sh } from "../support/project.js";
import { planned, runStale } from "./plans.js";

const asset = (name, command, rest) => sh(name, command, { produces: name, ...rest });

/** Returns the lines that `plan` suggests, by node. */
async function suggested(project) {
  const rows = await project.json(`plan ${project.file}`);
  return Object.fromEntries(rows.flatMap(({ node, suggestion }) => (suggestion ? [[node, suggestion]] : [])));
}

test("plan, why, publish and run suggest the line, and it keeps the results", async () => {
  const nodes = (name, from) => [
    asset(name, "echo 1", { renamed_from: from }),
    asset("total", `echo {{ upstream.${name} }}`, { consumes: [name] }),
  ];
  const project = new Project(nodes("orders"));
  await runStale(project);
  project.graph(nodes("sales"));
  const message =
    'if sales is orders under a new name, keep its results by giving the node sales this line: renamed_from = "orders"';
  expect(await suggested(project)).toEqual({ sales: 'renamed_from = "orders"' });
  expect((await project.freshet("plan graph.toml")).stderr).toContain(message);
  for (const node of ["sales", "total"])
    expect((await project.freshet(`why g none ${node}`)).stdout).toContain(message);
  expect((await project.run()).stderr).toContain(message);
  project.graph(nodes("sales"), { description: "another version of the file" });
  expect((await project.freshet("publish graph.toml")).stderr).toContain(message);
  expect(await suggested(project)).toEqual({ sales: 'renamed_from = "orders"' });
  project.graph(nodes("sales", "orders"));
  expect(await planned(project)).toEqual({});
});

test("a script gets the line in its own language, also for a consumer that is renamed with its input", async () => {
  const script = (first, second) => `export default graph({ name: "g" }).asset("${first}", () => 1)
    .asset("${second}", { consumes: ["${first}"] }, ({ inputs }) => inputs.${first});`;
  const project = new Script(script("orders", "total"));
  await runStale(project);
  project.write("graph.ts", `import { graph } from "freshet"; ${script("sales", "sum")}`);
  expect(await suggested(project)).toEqual({ sales: 'renamedFrom: "orders"', sum: 'renamedFrom: "total"' });
});

const splitting = (name) => sh("split", `echo '{"${name}": 1, "rest": 2}'`, { produces: [name, "rest"] });
const chain = (prefix) => [
  sh(`${prefix}0`, "echo 1"),
  ...[1, 2].map((at) =>
    sh(`${prefix}${at}`, `echo {{ upstream.${prefix}${at - 1} }}`, { after: [`${prefix}${at - 1}`] }),
  ),
];

test.each([
  ["an asset", [sh("load", "true", { produces: "a" })], [sh("load", "true", { produces: "b" })], { load: '"a"' }],
  ["a node and its asset", [sh("x", "true", { produces: "a" })], [sh("y", "true", { produces: "b" })], { y: '"a"' }],
  ["one of several assets", [splitting("a")], [splitting("b")], { split: '{ b = "a" }' }],
  ["a chain of tasks", chain("a"), chain("b"), { b0: '"a0"', b1: '"a1"', b2: '"a2"' }],
  [
    "twins with different consumers",
    [sh("a", "true"), sh("b", "true"), sh("x", ": x", { after: ["a"] }), sh("y", ": y", { after: ["b"] })],
    [sh("c", "true"), sh("d", "true"), sh("x", ": x", { after: ["d"] }), sh("y", ": y", { after: ["c"] })],
    { c: '"b"', d: '"a"' },
  ],
])("the suggested line keeps %s", async (_, before, after, expected) => {
  const project = new Project(before);
  await runStale(project);
  project.graph(after);
  const lines = await suggested(project);
  expect(lines).toEqual(
    Object.fromEntries(Object.entries(expected).map(([node, old]) => [node, `renamed_from = ${old}`])),
  );
  const text = project.read("graph.toml");
  project.write(
    "graph.toml",
    text.replace(/^name = "(\w+)"$/gm, (line, name) => `${line}\n${lines[name] ?? ""}`),
  );
  expect(await planned(project)).toEqual({});
});

test.each([
  ["two like nodes are new", [sh("a", "true")], [sh("b", "true"), sh("c", "true")]],
  ["two like nodes are gone", [sh("a", "true"), sh("b", "true")], [sh("c", "true")]],
  ["the new node is different", [sh("a", ": a")], [sh("b", ": b")]],
  ["the like node is still there", [sh("a", "true")], [sh("a", "true"), sh("b", "true")]],
  ["an asset replaces a task", [sh("a", "true")], [asset("b", "true")]],
])("there is no suggestion if %s", async (_, before, after) => {
  const project = new Project(before);
  await runStale(project);
  project.graph(after);
  expect((await project.freshet("plan graph.toml")).stderr).not.toContain("renamed_from");
});

test.each([
  ["assets", asset],
  ["tasks", sh],
])("a new graph with the %s of a known one gets the line for the graph", async (_, node) => {
  const nodes = [node("a", "echo 1"), node("b", "echo 2")];
  const project = new Project(nodes);
  await runStale(project);
  project.graph(nodes, { name: "h" });
  expect((await project.freshet("plan graph.toml")).stderr).toContain('giving [graph] this line: renamed_from = "g"');
  expect(await suggested(project)).toEqual({ a: 'renamed_from = "g"', b: 'renamed_from = "g"' });
  project.graph([nodes[0], node("c", "echo 3"), node("d", "echo 4")], { name: "h" });
  expect(await suggested(project)).toEqual({});
});

test("the refusal of another graph's assets suggests the line, unless the graphs are different", async () => {
  const project = new Project([asset("a", "echo 1")]);
  await runStale(project);
  project.graph([asset("a", "echo 1")], { name: "h" });
  expect((await project.run()).stderr).toMatch(/belongs to the graph "g".*renamed_from = "g"/s);
  project.graph([asset("a", "echo 1"), asset("b", "echo 2")], { name: "h" });
  expect(await project.run()).toMatchObject({ exit: 1, stderr: expect.not.stringContaining("renamed_from") });
});
