// Each graph's data is several times the heap that its processes may have.
// @module-tag slow
import { expect, test } from "vitest";
import { memberStatuses, withFullError } from "../../src/features/runs/run-detail.js";
import { openRecords } from "../../src/storage/records/records.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { memoryEngine, node } from "../engine/in-memory.js";
import { Script, until } from "../support/project.js";

function capped(code, megabytes = 80) {
  const project = new Script(`const large = (first) => first + "x".repeat(240_000);\n${code}`);
  project.env.NODE_OPTIONS = `--max-old-space-size=${megabytes}`;
  return project;
}

const list = (length) => `.asset("list", () => Array.from({ length: ${length} }, (_, i) => i))`;

test("a mapped node fails as soon as its outputs pass the limit, and a retry keeps none of them", async () => {
  const project = capped(`export default graph({ name: "g" })${list(1000)}
    .asset("work", { each: "list" }, ({ item }) => fs.existsSync("mended") ? item : large(item));`);
  expect((await project.run()).exit).toBe(1);
  const { error, members } = (await project.nodes()).work;
  expect(error).toContain("past the limit of 64 MiB");
  expect(members.ended).toBeLessThan(400);
  project.write("mended");
  expect((await project.run("--retry-failed")).exit).toBe(0);
  expect(JSON.parse(await project.output("work"))).toHaveLength(1000);
});

test("status, cancel and a daemon bear a run whose members have filled the store", async () => {
  const project = capped(`export default graph({ name: "g" })${list(1000)}
    .asset("work", { each: "list" }, ({ item }) => item === 0 ? 0 : until(() => false));`);
  const run = project.startRun("--concurrency 1");
  await until(async () => (await project.nodes()).work?.members?.ended === 1);
  run.child.kill("SIGKILL");
  await run.ended;
  // As the first release would have gone on.
  const store = await openSqliteStore(project.path("store"));
  const { taskStates: claims } = openRecords(store);
  const [{ key, value }] = await claims.list({ pattern: "freshet.claims.*.work.0" });
  const output = JSON.stringify("x".repeat(240_000));
  for (let member = 1; member < 700; member++)
    await claims.put(key.replace(/0$/, `${member}`), { ...value, output }, { sync: false });
  await store.close();

  expect((await project.nodes()).work.members).toEqual({ ended: 700, total: 1000 });
  expect((await project.freshet("cancel g none")).exit).toBe(0);
  await project.freshet("publish graph.ts");
  await project.freshet("rerun g none work");
  project.start("daemon --no-web");
  await until(async () => (await project.nodes()).work.state === "failed");
  expect((await project.nodes()).work.error).toContain("past the limit of 64 MiB");
});

test("a large output reaches a handler, members and a source, and is reused under once", async () => {
  const project = new Script(`const text = "x".repeat(5000);
    export default graph({ name: "g", partition: "daily", start: "2026-01-01" })
      .source("before", { asset: "kept", offset: -1 })
      .asset("first", () => 1)
      .asset("kept", { consumes: ["first"], once: true }, () => [text, text])
      .asset("members", { each: "kept" }, ({ item, inputs }) => item + inputs.kept[1])
      .asset("later", { consumes: ["before"] }, ({ inputs }) => inputs.before?.[0].length ?? 0)
      .task("handler", { after: ["members"], triggerRule: "all_done" }, ({ inputs }) => inputs.members.join("").length);`);
  const output = async (node) => JSON.parse((await project.freshet(`output g 2026-01-02 ${node}`)).stdout);
  for (const flags of ["", "--all"]) {
    expect((await project.run(`--from 2026-01-01 --to 2026-01-02 ${flags}`)).exit).toBe(0);
    expect([await output("handler"), await output("later"), (await output("kept"))[1].length]).toEqual([
      20_000, 5000, 5000,
    ]);
  }
});

test("a member's error is whole in its node's error and in the API, however many others differ", async () => {
  const sim = await memoryEngine(
    async ({ item }) => ({ kind: "failed", cause: "final", error: item.padEnd(3900, "x") }),
    200,
  );
  const each = JSON.stringify(Array.from({ length: 200 }, (_, i) => i));
  expect(await sim.finish("g", [node("a", { each })])).toBe("failed");
  const view = await sim.view("g");
  const [a] = view.graph.nodes;
  expect(view.currentRecordOf(a).error).toMatch(/^200 of 200 members failed; the first is member 0, for 0: 0x{3000}/);
  const errors = [];
  for (const member of memberStatuses(view, a, 0)) errors.push((await withFullError(sim, view, a, member)).error);
  expect(errors).toEqual(JSON.parse(each).map((item) => String(item).padEnd(3900, "x")));
});
