// Keys of any text, from the list to the roll-up, through the commands and the API.
import { expect, test } from "vitest";
import { Project, Script, sh } from "../support/project.js";
import { serve } from "../support/web.js";

const names = [
  ...["Acme, Inc.", "jo@example.com", "shop.example", "Müller GmbH", "globex", "a=b", "../up", "50%25", "*"],
  ...["__proto__", "$(touch hacked)", "two\nlines\x1b[2J", " padded ", "🌊".repeat(200)],
];

test("every name gets its run, and the roll-up has them all", async () => {
  const project = new Script(`export default [
    graph({ name: "c" }).asset("names", () => ${JSON.stringify(names)}),
    graph({ name: "b", partition: "daily", keysFrom: "names" })
      .asset("rev", ({ partition }) => partition.by)
      .task("file", shell({ command: 'printf %s {{ partition.by }} > out-{{ partition }}; test {{ partition.by }} = "$FRESHET_PARTITION_BY"' })),
    graph({ name: "f", partition: "daily" }).source("rev", { asset: "rev" })
      .asset("total", { consumes: ["rev"] }, ({ inputs }) => Object.entries(inputs.rev)),
  ];`);
  await project.run("--graph c");
  const made = await project.run("--graph b --partition 2026-09-01");
  expect([made.exit, made.stdout.includes("\x1b"), project.has("hacked")]).toEqual([0, false, false]);
  await project.run("--graph f --partition 2026-09-01");
  const total = JSON.parse((await project.freshet("output f 2026-09-01 total")).stdout);
  expect(new Map(total)).toEqual(new Map(names.map((name) => [name, name])));
  const files = await project.spawn("sh", ["-c", "ls out-* | wc -l"]).ended;
  expect(Number(files.stdout)).toBe(names.length);

  const table = (await project.freshet("status b 2026-09-01")).stdout;
  expect(table.trimEnd().split("\n")).toHaveLength(names.length + 1);
  for (const [typed, meant] of [
    ["Acme, Inc.", ["Acme, Inc."]],
    ["globex,a=b", ["globex", "a=b"]],
    ['" padded "', [" padded "]],
  ]) {
    const { stdout } = await project.freshet(["status", "b", "--key", typed, "--json"]);
    expect(stdout.match(/(?<="20260901=)[^"]+/g)?.sort()).toEqual(meant.sort());
  }
});

test("the API pages through such keys, and finds each one's run and log", async () => {
  const project = new Project([sh("a", "echo hi >&2")], { keys: names });
  await project.run();
  const { get, call } = await serve(project);
  for (const [path, field, prefix] of [
    ["keys", "key", ""],
    ["runs", "partition", "none="],
  ]) {
    const found = [];
    for (let cursor = ""; cursor !== undefined; ) {
      const { items, next } = await get(`/graphs/g/${path}?limit=1${cursor && `&cursor=${cursor}`}`);
      found.push(items[0][field]);
      cursor = next;
    }
    expect(found.sort()).toEqual(names.map((name) => prefix + name).sort());
  }
  for (const name of names) {
    const run = `/graphs/g/runs/${encodeURIComponent(`none=${name}`)}`;
    expect(await get(run)).toMatchObject({ partition: `none=${name}`, state: "complete" });
    expect(await call("GET", `${run}/nodes/a/logs/text`)).toMatchObject({ status: 200, text: "hi\n" });
  }
  const grid = await get(`/graphs/g/key-grid?partitions=none&keys=${encodeURIComponent("Acme\\, Inc.,a=b")}`);
  expect(grid).toMatchObject({ keys: ["Acme, Inc.", "a=b"], columns: [{ cells: ["complete", "complete"] }] });
});

test("an item that cannot be a key stops the runs, and is named", async () => {
  const project = new Project([sh("a", "true")], { keys_from: "names" });
  project.write("list.json", JSON.stringify(["acme", 7, "", null, { name: 1 }, "x".repeat(201)]));
  project.graph([sh("list", "cat list.json", { produces: "names" })], { name: "h" }, "h.toml");
  await project.freshet("run h.toml");
  await project.freshet("publish graph.toml");
  for (const line of ["run graph.toml", "plan graph.toml", "start g none", "mark g none"]) {
    const { exit, stderr } = await project.freshet(line);
    expect([exit, stderr], line).toEqual([1, expect.stringContaining('4 items that cannot be a key: "", null')]);
  }
});

test("a key stands for itself in a pattern, and leads to no other folder", async () => {
  const keys = ["Acme (UK) [1]", "../up"];
  const project = new Project([sh("a", "true", { reads: ["in/{{ partition.by }}/*.csv"] })], { keys });
  project.write("in/Acme (UK) [1]/rows.csv", "1");
  await project.run();
  project.write("in/Acme (UK) [1]/rows.csv", "2");
  expect(await project.json("plan graph.toml")).toMatchObject([{ partition: "none=Acme (UK) [1]" }]);

  project.graph([sh("a", "true", { cwd: "in/{{ partition.by }}" })], { keys });
  project.write("up/keep");
  expect(await project.run("--all")).toMatchObject({ exit: 1, stdout: expect.stringContaining("another folder") });
});

test("an approval is asked for under a key that State takes", async () => {
  const params = { state: "reports.ok", key: "approved.{{ partition.by }}", timeout: "1h" };
  const project = new Project([{ name: "a", operator: "state_key", params }], { keys: ["Acme, Inc."] });
  await project.freshet("publish graph.toml");
  const { post, call, reaches, endsAs } = await serve(project);
  await post("/graphs/g/runs/none", {});
  const run = `/graphs/g/runs/${encodeURIComponent("none=Acme, Inc.")}`;
  const { nodes } = await reaches(run, ({ nodes }) => nodes[0].approval);
  expect(await call("PUT", `/state/reports.ok/${nodes[0].approval.key}`, { body: "true" })).toMatchObject({
    status: 200,
  });
  await endsAs(run, "complete");
});
