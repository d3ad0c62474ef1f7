// The benchmark's graphs. A `work` is a workload: a `kind` of task (process or function), a `shape` and a `size`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Database } from "../scripts/sqlite-driver.mjs";

export const slots = { process: 2, function: 100 };

/** A chain is `size` tasks in a row. A fan is a root, `size` parallel tasks and a join; so is a node with that many members. */
export const taskCount = ({ shape, size }) => (shape === "chain" ? size : size + 2);

/** Each task's name and upstreams. */
export function tasksOf({ shape, size }) {
  const names = Array.from({ length: size }, (_, i) => `t${i}`);
  if (shape === "chain") return names.map((name, i) => [name, i === 0 ? [] : [names[i - 1]]]);
  return [["root", []], ...names.map((name) => [name, ["root"]]), ["join", names]];
}

function tomlOf(work) {
  const nodes = tasksOf(work).map(
    ([name, upstreams]) =>
      `[[node]]\nname = "${name}"\nproduces = "${name}"\nconsumes = ${JSON.stringify(upstreams)}\n` +
      'operator = "subprocess"\n[node.params]\nargv = ["true"]\n',
  );
  return ['[graph]\nname = "bench"\n', ...nodes].join("\n");
}

const scripts = {
  chain: "names.forEach((name, i) => g.asset(name, { consumes: i ? [names[i - 1]] : [] }, () => {}));",
  fan: `g.asset("root", () => {});
    for (const name of names) g.asset(name, { consumes: ["root"] }, () => {});
    g.asset("join", { consumes: names }, () => {});`,
  mapped: 'g.asset("items", () => names).asset("members", { each: "items" }, () => {});',
};

const scriptOf = ({ shape, size }) => `import { graph } from "freshet";
  const g = graph({ name: "bench" });
  const names = Array.from({ length: ${size} }, (_, i) => "t" + i);
  ${scripts[shape]}
  export default g;`;

const pythonLoops = {
  chain: "for i, name in enumerate(names):\n    g.asset(name, empty, consumes=[names[i - 1]] if i else [])",
  fan: `g.asset("root", empty)
for name in names:
    g.asset(name, empty, consumes=["root"])
g.asset("join", empty, consumes=names)`,
};

const pythonOf = ({ shape, size }) => `from freshet import Graph
g = Graph("bench")
names = [f"t{i}" for i in range(${size})]
def empty():
    pass
${pythonLoops[shape]}
`;

/** Writes a workload's graph file, and returns its name. */
export function writeGraph(folder, work) {
  const script = () => (work.isPython ? ["graph.py", pythonOf(work)] : ["graph.ts", scriptOf(work)]);
  const [file, text] = work.kind === "process" ? ["graph.toml", tomlOf(work)] : script();
  writeFileSync(join(folder, file), text);
  return file;
}

/** Writes a graph whose run creates a store's streams, as a first command creates the peers' tables. */
export function writeSetUp(folder) {
  const node = 'name = "a"\noperator = "shell"\nparams = { command = "true" }';
  writeFileSync(join(folder, "set-up.toml"), `[graph]\nname = "set_up"\n[[node]]\n${node}`);
  return "set-up.toml";
}

export function countRows(file, query) {
  const db = new Database(file);
  const count = db.prepare(query).pluck().get();
  db.close();
  return count;
}
