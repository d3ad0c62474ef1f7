import { expect, test } from "vitest";
import { auditBlobs } from "../../src/features/doctor/blob-audit.js";
import { findRun } from "../../src/features/runs/find.js";
import { historyOf, outputOf } from "../../src/features/runs/history.js";
import { start } from "../../src/features/runs/start.js";
import { accept } from "../../src/features/staleness/accept.js";
import { lastGoodOf } from "../../src/storage/records/heads.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";
import { minute, SimulatedSystem } from "./simulated-system.js";

const current = { schedule: "* * * * *", current: true };
const options = { retentionMs: 4 * minute };

/** Each task has a log and a large output of its own. */
function busySim(seed, ms = 100) {
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z", seed);
  sim.items = 3;
  sim.behave = ({ log, node: name, idempotencyKey }) => {
    log.write("hello");
    const output = name === "list" ? Array.from({ length: sim.items }, (_, i) => i) : idempotencyKey.padEnd(260_000);
    return { ms, result: sim.resultOf?.(name) ?? { ...succeeded, output: JSON.stringify(output) } };
  };
  return sim;
}

const sizeOf = async (sim) => ({
  keys: (await sim.keys()).length,
  blobs: (await sim.store.blobs.names("runs/")).length,
  logs: (await sim.store.logs.names("runs/")).length,
});

const mapped = [node("a"), node("list"), node("each", { after: ["list"], each: "{{ upstream.list }}" })];

test.each([
  ["settled", 100],
  ["active", 14_000],
])("a run that is rerun for ever takes no more space, if it is %s at each pass", async (_, ms) => {
  const sim = busySim(1, ms);
  await sim.publish(current, mapped);
  sim.daemon(options);
  await sim.pass(12 * minute);
  const early = await sizeOf(sim);
  await sim.pass(8 * minute);
  expect(await sizeOf(sim)).toEqual(early);
  expect((await auditBlobs(sim.app)).problems).toEqual([]);

  const view = await findRun(sim.app, "g", "none");
  const history = await historyOf(sim.app, view, "a");
  expect(history.length).toBeGreaterThan(4);
  expect(history.map(({ asked_for }) => asked_for)).toEqual(history.map(() => "firing"));
  const a = view.graph.byName.get("a");
  expect((await outputOf(sim.app, view, a, history[0].rerun)).output.length).toBe(260_002);
  await expect(outputOf(sim.app, view, a, 0)).rejects.toThrow(/retention has removed it/);
});

test("the members of a list that has become shorter are removed, and run again when it grows", async () => {
  const sim = busySim(1);
  await sim.publish(current, mapped);
  sim.daemon(options);
  await sim.pass(2 * minute);
  sim.items = 1;
  await sim.pass(10 * minute);
  const { id } = await sim.run("none");
  expect(await sim.store.logs.names(`runs/${id}/logs/each/2/`)).toEqual([]);
  expect((await sim.app.records.taskStates.get(`freshet.claims.${id}.each.2`)).value).not.toHaveProperty("output_blob");
  sim.items = 3;
  await sim.pass(minute);
  expect((await sim.app.records.outcomes.get("swale.tasks.g.none.each")).value).toMatchObject({
    status: "succeeded",
    members: 3,
  });
});

test("the last success of a node that keeps failing stays, wherever the daemon is killed", async () => {
  const sim = busySim(2);
  await sim.publish(current, [node("a", { retries: 0 })]);
  let daemon = sim.daemon(options);
  await sim.pass(3 * minute);
  sim.resultOf = () => ({ kind: "failed", error: "no", cause: "final" });
  sim.faults.crash = 0.005;
  for (let minutes = 0; minutes < 14; minutes++) {
    if (minutes === 10) sim.faults.crash = 0;
    if (daemon.isDead) daemon = sim.daemon(options);
    await sim.pass(minute);
  }
  const history = await historyOf(sim.app, await findRun(sim.app, "g", "none"));
  expect(history.filter(({ status }) => status === "succeeded").map(({ rerun }) => rerun)).toEqual([2]);
  expect([(await sizeOf(sim)).blobs, (await auditBlobs(sim.app)).problems]).toEqual([1, []]);
});

test("without a retention, every result stays", async () => {
  const sim = busySim(1);
  await sim.publish(current, [node("a")]);
  sim.daemon({ logRetentionMs: 2 * minute });
  await sim.pass(6 * minute);
  expect((await sizeOf(sim)).blobs).toBe(6);
});

test("the assets of a node with several keep their last good results, and lose the others with their values", async () => {
  const sim = busySim(1);
  let made = 0;
  sim.resultOf = () => {
    const output = JSON.stringify({ x: `x${++made}`.padEnd(260_000), y: made });
    return made > 4 ? { kind: "failed", error: "no", cause: "final" } : { ...succeeded, output };
  };
  await sim.publish(current, [node("a", { produces: ["x", "y"], retries: 0 })]);
  sim.daemon(options);
  await sim.pass(16 * minute);
  const { records } = sim.app;
  const good = await lastGoodOf(records, await records.outcomes.read("swale.assets.y.none"));
  expect(good.output).toBe("4");
  expect(await sim.keys("freshet.history.*.a.2.**")).toEqual([]);
  // One value is the node's whole output, and the other is that of x.
  expect([(await sizeOf(sim)).blobs, (await auditBlobs(sim.app)).problems]).toEqual([2, []]);
});

test("a run does not expire while another graph's failure points at its result", async () => {
  const sim = busySim(1);
  const moved = [node("a", { produces: "x", retries: 0 })];
  await sim.publish({ name: "first" }, moved);
  sim.daemon(options);
  await start(sim.app, "first", ["none"]);
  await sim.pass(minute);
  await sim.publish({ name: "first" }, [node("other")]);
  await sim.publish(current, moved);
  sim.resultOf = () => ({ kind: "failed", error: "no", cause: "final" });
  await sim.pass(10 * minute);
  const view = await findRun(sim.app, "g", "none");
  expect((await outputOf(sim.app, view, view.graph.nodes[0])).task_id).toBe("first-none-a-r0");
  sim.resultOf = undefined;
  await sim.pass(5 * minute);
  expect((await sim.run("none", "first")).state).toBe("expired");
});

test("a result that accept replaced is removed, counted from when it was accepted", async () => {
  const sim = busySim(1);
  // The run cannot expire, since it waits for a source.
  const [waiting, source] = [node("waits", { after: ["absent"] }), [{ asset: "absent" }]];
  await sim.publish({}, [node("a"), waiting], source);
  sim.daemon(options);
  await start(sim.app, "g", ["none"]);
  await sim.pass(10 * minute);
  const definition = await sim.publish({}, [node("a", { params: { argv: ["edited"] } }), waiting], source);
  await accept(sim.app, { definition, dirs, partitions: ["none"] });
  await sim.pass(3 * minute);
  expect(await sim.keys("freshet.history.**")).toHaveLength(1);
  await sim.pass(4 * minute);
  expect(await sim.keys("freshet.history.**")).toEqual([]);
  expect([(await sizeOf(sim)).blobs, (await auditBlobs(sim.app)).problems]).toEqual([1, []]);
});
