// What a function is given, and what becomes of its result.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { hasNats, natsServer } from "../support/nats.js";
import { repository, Script } from "../support/project.js";

async function outcomes(nodes, { flags, env, before = "" } = {}) {
  const project = new Script(`${before}export default graph({ name: "g", secrets: ["DSN"] })${nodes};`);
  symlinkSync(join(repository, "node_modules"), project.path("node_modules"));
  const ran = await project.run(flags, { env });
  const records = Object.values(await project.records("swale/")).filter(({ node }) => node);
  return { project, ran, ...Object.fromEntries(records.map(({ node, output, error }) => [node, error ?? output])) };
}

test("the context has the partition's bounds in the graph's zone, and a key by hand has none", async () => {
  const project = new Script(`export default graph({ name: "g", partition: "daily", timezone: "America/Los_Angeles" })
    .asset("a", ({ partition, attempt, taskId, item, inputs }) => ({ ...partition, attempt, taskId, item, inputs, hours: (partition.end - partition.start) / 36e5 }));`);
  await project.run("--partition 2026-11-01");
  expect(await project.json("output g 20261101 a")).toEqual([
    {
      key: "20261101",
      start: "2026-11-01T07:00:00.000Z",
      end: "2026-11-02T08:00:00.000Z",
      date: "2026-11-01",
      hours: 25,
      attempt: 1,
      taskId: "g-20261101-a-r0",
      inputs: {},
    },
  ]);
  expect((await project.run("--partition acme")).stdout).toContain('the partition "acme" is not a time of this graph');
});

test("functions and operators pass values along, through each, after and a handler", async () => {
  expect(
    await outcomes(`
      .asset("words", () => ["a b", "$(c)"])
      .task("nothing", () => {})
      .asset("echoed", { each: "words" }, shell({ command: "printf '\\"%s\\"' {{ item }}" }))
      .asset("joined", { consumes: ["words"], after: ["nothing"], each: "echoed" }, ({ inputs, item }) => [item, Object.keys(inputs), inputs.nothing])
      .asset("text", () => "[1]")
      .task("unmappable", { each: "text" }, () => 1)
      .task("handler", { after: ["unmappable", "text"], triggerRule: "one_failed" }, ({ inputs }) => inputs)`),
  ).toMatchObject({
    joined: ["a b", "$(c)"].map((item) => [item, ["echoed", "nothing", "words"], null]),
    unmappable: '"each" must give a JSON array, but it gave a string',
    handler: { text: "[1]" },
  });
});

test("a result that JSON would damage fails for good, as does an input that would be rounded", async () => {
  const { project, ...results } = await outcomes(`
    .task("map", { retries: 2 }, () => ({ rows: [{ tags: new Set() }] }))
    .task("nan", () => ({ mean: 0 / 0 }))
    .task("big", () => [5n])
    .task("huge", () => "x".repeat(70e6))
    .task("deep", () => JSON.parse("[".repeat(200) + "]".repeat(200)))
    .task("floats", () => [1e20, 0.1 + 0.2])
    .task("keeps", { after: ["floats"] }, ({ inputs }) => inputs.floats[0] === 1e20 && inputs.floats[1] === 0.1 + 0.2)
    .task("id", shell({ command: "echo '[{\\"id\\": 9007199254740993}]'" }))
    .task("rounds", { after: ["id"] }, () => note("ran", ""))`);
  expect(results).toMatchObject({
    map: expect.stringContaining("result.rows[0].tags is a Set, which JSON cannot hold"),
    nan: expect.stringContaining("result.mean is NaN"),
    big: expect.stringContaining("result[0] is a bigint"),
    huge: expect.stringContaining("limit of 64 MiB; write the data to a file"),
    deep: expect.stringContaining("127"),
    keeps: true,
    rounds: expect.stringContaining("inputs.id[0].id is an integer that JavaScript would round"),
  });
  expect([(await project.nodes()).map.attempts, project.has("ran")]).toEqual([1, false]);
});

test("a large input is parsed once in each runner, and no task can change one", async () => {
  const { members, sorts } = await outcomes(
    `.asset("rows", () => Array.from({ length: 50000 }, (_, id) => ({ id })))
     .asset("items", () => Array.from({ length: 40 }, (_, i) => i))
     .task("members", { after: ["rows"], each: "items" }, ({ inputs }) => [seen.add(inputs.rows).size, Object.isFrozen(inputs.rows[7])])
     .task("sorts", { after: ["items"] }, ({ inputs }) => inputs.items.reverse())`,
    { before: "const seen = new Set();" },
  );
  expect([members, sorts]).toEqual([Array(40).fill([1, true]), expect.stringContaining("Inputs are frozen")]);
});

test("a schema checks a function's result, a member's and an operator's, and gives the output", async () => {
  expect(
    await outcomes(
      `.asset("filled", { schema }, () => ({ n: 1, extra: 1 }))
       .asset("wrong", { schema, retries: 3 }, () => ({ n: "1" }))
       .asset("items", () => [1, "2"])
       .asset("members", { schema, each: "items" }, ({ item }) => ({ n: item }))
       .asset("program", { schema }, shell({ command: "echo '{\\"n\\": 2}'" }))
       .asset("bad_program", { schema }, shell({ command: "echo 2" }))`,
      {
        before:
          'import { z } from "zod"; const schema = z.object({ n: z.number(), tags: z.array(z.string()).default([]) });',
      },
    ),
  ).toEqual(
    expect.objectContaining({
      filled: { n: 1, tags: [] },
      wrong: expect.stringMatching(/^its output does not fit the schema: output\.n: /),
      members: expect.stringContaining('the first is member 1, for "2": its output does not fit'),
      program: { n: 2, tags: [] },
      bad_program: expect.stringContaining("does not fit the schema: output: "),
    }),
  );
});

test("an error shows the author's file and line, its cause, and no secret", async () => {
  const { project, ran, ...results } = await outcomes(
    `\n.task("thrown", async () => { await sleep(1); fail(); })
     .task("text", () => { throw "just words"; })
     .task("leaks", () => { setTimeout(() => console.log("late", process.env.DSN)); return process.env.DSN; })
     .task("client", () => { throw Object.assign(new Error("refused"), { status: 500, request: { authorization: "Bearer " + "unlisted".toUpperCase() } }); })`,
    {
      before:
        'function fail(): never {\n console.log(process.env.DSN); throw new RangeError("at " + process.env.DSN, { cause: new Error("root") }); }\n',
      env: { DSN: "pg://u:p@ss/w0rd" },
    },
  );
  expect(results.thrown).toMatch(
    /^RangeError: at \*\*\*\n {4}at fail \(graph\.ts:3:\d+\)\n {4}at graph\.ts:5:\d+\ncaused by Error: root$/,
  );
  expect([results.text, results.leaks]).toEqual(["just words", expect.stringContaining("holds the secret DSN")]);
  expect(await project.log("thrown")).toMatch(/^\*\*\*\nRangeError: at \*\*\*\n {4}at fail \(\/.*graph\.ts:3:/);
  expect((await project.freshet("why g none thrown")).stdout).toMatch(/^thrown failed .*\n( {2}│ .*\n)+To fix/);
  expect(await project.log("client")).toContain("{ status: 500 }");
  expect(project.storedBytes() + ran.stderr).not.toMatch(/w0rd|UNLISTED/);
});

function state(newStore) {
  test("state lasts from run to run, is each graph's own, and can be reached from a shell", async () => {
    const project = new Script(`export default ["g", "h"].map((name) => graph({ name })
      .asset(name + "_items", () => [1, 2, 3, 4, 5, 6])
      .task("counts", { each: name + "_items" }, ({ state }) =>
        state.lock("turn", { ttlMs: 10000 }, async () => state.put("n", ((await state.get("n"))?.value ?? 0) + 1)))
      .task("sees", { after: ["counts"] }, async ({ state }) => {
        const heard = [];
        await state.watch("", ({ key, value }) => heard.push([key, value]));
        return [heard, await state.keys()];
      }));`);
    project.env.FRESHET_STORE = (await newStore()) ?? project.env.FRESHET_STORE;
    await project.run("--graph g");
    await project.freshet("state put freshet.graphs h.n 100");
    await Promise.all([project.run("--graph g --all"), project.run("--graph h")]);
    expect([await project.output("sees"), await project.json("output h none sees")]).toEqual([
      '[[["n",12]],["n"]]',
      [[[["n", 106]], ["n"]]],
    ]);
  });
}

describe("on SQLite", () => state(() => undefined));
describe.runIf(hasNats)("on NATS", { tags: "servers" }, () =>
  state(async () => `nats://u:pw@${(await natsServer("authorization { user: u, password: pw }")).address}`),
);
