import { cpSync, rmSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { onFolder, Project, Script, sh } from "../support/project.js";

const asset = (name, command, consumes = [], rest = {}) =>
  sh(name, `echo ${name} >> ran; ${command}`, { produces: name, consumes, ...rest });
const planned = async (project, flags = "") =>
  (await project.json(`plan ${project.file}${flags}`)).map(({ node }) => node).join(" ");

function cleaning(rest, graph) {
  const project = new Project();
  const nodes = [
    asset("raw", 'echo "{{ env.API_TOKEN }}" | wc -l'),
    asset("clean", "sh {{ graph.dir }}/tasks/clean.sh", ["raw"], { reads: ["tasks/clean.sh"], ...rest }),
    asset("summary", "echo {{ upstream.clean }} > out.txt", ["clean"], { writes: ["out.txt"] }),
  ];
  project.graph(nodes, graph);
  project.write("tasks/clean.sh", "echo 1");
  project.env.API_TOKEN = "first-secret";
  return project;
}

test("an edited file makes its node and the dependents stale, and why names it", async () => {
  const project = cleaning();
  expect([await planned(project), project.has("store")]).toEqual(["raw clean summary", false]);
  await project.run("--stale");
  project.write("tasks/clean.sh", "echo 2");
  expect(await planned(project)).toBe("clean summary");
  expect((await project.freshet("why g none summary")).stdout).toBe(
    "summary is stale because clean is stale: tasks/clean.sh changed\nTo fix it:\n  freshet run graph.toml --partition none --stale\n" +
      "If the code change does not affect results, accept it instead:\n  freshet accept graph.toml --partition none\n",
  );
  await project.run("--stale");
  rmSync(project.path("out.txt"));
  expect(await project.json("plan graph.toml")).toEqual([
    { partition: "none", node: "summary", reason: "out.txt, which it wrote, is missing" },
  ]);
  await project.run("--stale");
  expect([project.lines("ran").join(" "), project.read("out.txt")]).toEqual([
    "raw clean summary clean summary summary",
    "2\n",
  ]);
});

test.runIf(onFolder())(
  "comments, settings, a touched file, a rotated secret and a moved checkout make nothing stale",
  async () => {
    const project = cleaning({}, { partition: "daily" });
    await project.run("--partition 2026-01-01");
    const moved = cleaning(
      { description: "new", retries: 3, params: { timeout: "1h" } },
      { partition: "daily", schedule: "@daily" },
    );
    for (const name of ["store", "out.txt"]) cpSync(project.path(name), moved.path(name), { recursive: true });
    moved.write(
      "graph.toml",
      `# a comment\n${moved.read("graph.toml").replace("{{ upstream.clean }}", "{{upstream.clean}}")}`,
    );
    moved.env.API_TOKEN = "second-secret";
    utimesSync(moved.path("tasks/clean.sh"), 1, 1);
    expect(await moved.freshet("plan graph.toml --partition 2026-01-01")).toMatchObject({
      stdout: "",
      stderr: expect.stringContaining("up to date"),
    });
  },
);

test("with cutoff, the same output does not rerun the dependents, unless they are asked for", async () => {
  const project = cleaning({ cutoff: true });
  await project.run();
  project.write("tasks/clean.sh", "echo  1");
  await project.run("--stale");
  expect([(await project.nodes()).summary.reused, await planned(project)]).toEqual([true, ""]);
  await project.run("--rerun clean");
  expect(project.lines("ran").slice(3)).toEqual(["clean", "clean", "summary"]);
});

test("a path that is misspelt is reported, and a file that changes under its task leaves it stale", async () => {
  const project = new Project([
    asset("a", "echo 2 > code", [], { reads: ["code", "nothing/*.py"] }),
    asset("b", "true", [], { writes: ["b.csv"] }),
  ]);
  project.write("code", "1");
  const { stdout, stderr } = await project.run();
  expect([stdout, stderr]).toEqual([
    expect.stringContaining('it did not write "b.csv"'),
    expect.stringContaining('"nothing/*.py", which matches no file'),
  ]);
  project.write("code", "1");
  expect(await planned(project)).toBe("a b");
});

test("backfill --stale goes by the shipped files, and reruns only the stale nodes of what was run or marked", async () => {
  const project = cleaning({ reads: ["tasks"] }, { partition: "daily", files: ["tasks/**"] });
  project.write("graph.toml", project.read("graph.toml").replaceAll("out.txt", "{{ partition }}.txt"));
  const range = "backfill g --from 2026-01-01 --to 2026-01-02 --stale";
  await project.run("--partition 2026-01-01");
  await project.freshet("publish graph.toml");
  await project.freshet("mark g 2026-01-02 --output 1");
  project.write("tasks/clean.sh", "echo 2");
  expect(await project.json(`${range} --dry-run`)).toEqual([]);
  await project.freshet("publish graph.toml");
  await startDaemon(project);
  expect((await project.freshet(`${range} --wait`)).exit).toBe(0);
  expect(project.lines("ran").slice(3).sort()).toEqual(["clean", "clean", "summary", "summary"]);
  expect([
    await project.json(`${range} --dry-run`),
    await planned(project, " --from 2026-01-01 --to 2026-01-02"),
  ]).toEqual([[], ""]);
});

test("in a script, a function is its own node's code, and a helper is that of those that reach it", async () => {
  const project = new Script(`import { rate } from "./lib.ts";
const double = (n) => n * 2;
function named() { return 5; }
const both = () => 6;
const g = graph({ name: "g", description: "one" })
  .asset("a", { retries: 1 }, () => ({ /* why */ n: 1 }))
  .asset("b", { consumes: ["a"] }, ({ inputs }) => double(inputs.a.n))
  .asset("c", () => 3 * rate + both())
  .asset("d", named)
  .asset("e", both)
  .task("program", shell({ command: "true" }));
for (const name of ["x", "y"]) g.asset(name, () => name.length + 7);
export default g;`);
  project.write("lib.ts", "export const rate = 1;");
  expect((await project.run()).exit).toBe(0);
  for (const [file, before, after, stale] of [
    [
      "graph.ts",
      /why|"one"|retries: 1/g,
      (text) => ({ why: "because", '"one"': '"two"' })[text] ?? "retries: 4, pool: 'p'",
      "",
    ],
    ["graph.ts", "n: 1", "n: 2", "a b"],
    ["graph.ts", "name.length + 7", "{ const seven = () => 7; return seven(); }", "x y"],
    ["graph.ts", "return 5", "return 4", "d"],
    ["graph.ts", "+ 7", "+ 8", "x y"],
    ["graph.ts", "export default", 'g.asset("z", () => 0);\nexport default', "z"],
    ["graph.ts", "n * 2", "n * 3", "b"],
    ["graph.ts", "() => 6", "() => 9", "c e"],
    ["lib.ts", "1", "2", "c"],
  ]) {
    const text = project.read(file);
    project.write(file, text.replace(before, after));
    expect(await planned(project), String(before)).toBe(stale);
    project.write(file, text);
  }
});

test("an error check holds its consumers back, and a warn check blocks and fails nothing", async () => {
  const project = new Script(`export default graph({ name: "g" })
  .asset("orders", { freshWithin: "1ms" }, () => [1])
  .asset("report", { consumes: ["orders"], freshWithin: "1h" }, ({ inputs }) => Object.keys(inputs))
  .check("has_rows", { checks: "orders" }, () => fs.existsSync("fixed"))
  .check("is_big", { checks: "orders", severity: "warn" }, ({ inputs }) => inputs.orders.length > 5);`);
  expect((await project.run()).exit).toBe(1);
  expect(await project.states()).toEqual({
    orders: "succeeded",
    report: "blocked",
    has_rows: "failed",
    is_big: "failed",
  });
  project.write("fixed");
  expect([(await project.run("--stale")).exit, await planned(project), await project.output("report")]).toEqual([
    0,
    "",
    '["orders"]',
  ]);
  expect(await project.json("assets")).toMatchObject([
    {
      asset: "orders",
      partition: "none",
      freshness: "late",
      checks: [{ state: "passed" }, { state: "failed", severity: "warn" }],
      downstream: ["report"],
    },
    { asset: "report", freshness: "fresh", upstream: ["orders"] },
  ]);
  expect((await project.freshet("validate graph.ts --mermaid")).stdout).toMatch(
    /^flowchart LR\n.*n_orders --> n_report\n {2}n_has_rows -\.-> n_report/s,
  );
});

test("a function cannot see the order of its edges, and is stale once it has moved to other variables", async () => {
  const code = (edges, first, second) => `import { graph } from "freshet";
    const g = graph({ name: "g" });
    function one() { const rate = 1; g.asset("${first}", () => rate); }
    function two() { const rate = 2; g.asset("${second}", () => rate); }
    one(), two();
    export default g.asset("both", { consumes: ${edges} }, ({ inputs }) => Object.values(inputs));`;
  const project = new Script();
  project.write("graph.ts", code('["b", "a"]', "a", "b"));
  await project.run();
  expect(await project.output("both")).toBe("[1,2]");
  project.write("graph.ts", code('["b", "a"]', "b", "a"));
  await project.run("--stale");
  expect(await project.output("both")).toBe("[2,1]");
});

test("a folder that is read counts with its dotfiles, but not with its secrets", async () => {
  const project = new Project([asset("a", "true", [], { reads: ["tasks"] })]);
  for (const name of [".conf", ".env"]) project.write(`tasks/${name}`, "1");
  await project.run();
  for (const [name, stale] of [
    [".env", ""],
    [".a.sh.swp", ""],
    [".conf", "a"],
  ]) {
    project.write(`tasks/${name}`, "2");
    expect(await planned(project), name).toBe(stale);
  }
});

test("a task that ran shipped code is stale once an edit is published, though not all that it reads was shipped", async () => {
  const project = new Project([asset("a", "sh {{ graph.dir }}/tasks/a.sh", [], { reads: ["tasks"] })], {
    files: ["tasks/*.sh"],
  });
  project.write("tasks/a.test.py");
  project.write("tasks/a.sh", "echo 1");
  await project.freshet("publish graph.toml");
  project.write("tasks/a.sh", "echo 2");
  await project.freshet("start g none");
  const daemon = await startDaemon(project);
  await daemon.logs("run_settled");
  expect(await project.output("a")).toBe("1");
  for (const line of ["publish graph.toml", "start g none --stale"]) await project.freshet(line);
  await daemon.logs("run_settled", 2);
  expect([await project.output("a"), await planned(project)]).toEqual(["2", ""]);
});
