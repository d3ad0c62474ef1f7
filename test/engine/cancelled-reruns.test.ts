// A rerun that is cancelled before it starts changes nothing.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { cancel, cancelAndFinalize } from "../../src/features/runs/cancel.js";
import { findRun } from "../../src/features/runs/find.js";
import { historyOf } from "../../src/features/runs/history.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { memberStatuses } from "../../src/features/runs/run-detail.js";
import { start } from "../../src/features/runs/start.js";
import { statusOf } from "../../src/features/runs/status.js";
import { minute, SimulatedSystem, second } from "../daemon/simulated-system.js";
import { Project, sh, until } from "../support/project.js";
import { node, succeeded } from "./in-memory.js";

const name = { graph: "g", partition: "none" };
const failure = { kind: "failed", error: "no", cause: "final" };
const after = (...names) => ({ after: names });

/** Returns a system whose graph has run once, and whose daemon has one slot. */
async function afterFirstRun(nodes, { graph = {}, source, alert, behave = () => ({}) } = {}) {
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z");
  sim.behave = (attempt) => (attempt.graph === "hog" ? { ms: 10 * minute } : behave(attempt));
  await sim.publish(graph, nodes, source, alert);
  await sim.publish({ name: "hog" }, [node("hog")]);
  sim.daemon({ slots: { each: 1, pools: {} } });
  await start(sim.app, "g", ["none"]);
  await sim.pass(10 * second);
  return sim;
}

/** Fills the daemon's slot, so that no other task can start. */
async function fillSlot(sim) {
  await start(sim.app, "hog", ["none"]);
  await sim.pass(second);
}

async function everything(sim) {
  const view = await findRun(sim.app, "g", "none");
  return {
    status: await statusOf(sim.app, name),
    history: await historyOf(sim.app, view),
    results: view.graph.nodes.map((each) => ({
      ...view.recordOf(each),
      rerun: 0,
      restored: 0,
      version: 0,
      output_in: 0,
    })),
    members: view.graph.nodes.map((each) => [...memberStatuses(view, each, 0)]),
    attempts: sim.attempts.filter(({ graph }) => graph !== "hog").length,
    alerts: await sim.keys("freshet.deliveries.**"),
  };
}

async function request(sim, operation) {
  expect((await sim.finish(operation)).outcome.kind).not.toBe("refused");
  await sim.pass(second);
}

const statesOf = async (sim) =>
  Object.fromEntries((await statusOf(sim.app, name)).nodes.map(({ node, state }) => [node, state]));

test("results, members, history and the run itself are as before, after several requests and two cancels", async () => {
  const nodes = [
    node("list", { produces: ["x", "y"] }),
    node("each", { each: "[1, 2, 3]" }),
    node("end", after("list", "each")),
    node("handler", { ...after("end"), trigger_rule: "one_failed" }),
  ];
  const behave = () => ({ result: { ...succeeded, output: JSON.stringify({ x: "x".repeat(600), y: 2 }) } });
  const sim = await afterFirstRun(nodes, { behave });
  await fillSlot(sim);
  const before = await everything(sim);
  for (const _ of [1, 2]) {
    for (const asked of ["end", "each", "list"]) await request(sim, rerun(sim.app, name, asked));
    await request(sim, cancel(sim.app, name));
    expect(await everything(sim)).toEqual(before);
  }
  await sim.pass(20 * minute);
  expect(await everything(sim)).toEqual(before);
  expect(await sim.isIdle()).toBe(true);
  expect(await sim.app.records.outcomes.read("swale.assets.y.none")).toMatchObject({
    status: "succeeded",
    output: "2",
  });
});

test("a failure comes back without another alert, and its retry still keeps the members that succeeded", async () => {
  const nodes = [node("each", { each: "[1, 2, 3]", retries: 0 }), node("end", after("each"))];
  let isBroken = true;
  const behave = ({ params }) => ({ result: isBroken && params.argv[1] === "2" ? failure : succeeded });
  const sim = await afterFirstRun(nodes, { behave, alert: [{ on: ["failed"], url: "http://127.0.0.1:1/" }] });
  await fillSlot(sim);
  const before = await everything(sim);
  expect([before.status.state, before.alerts.length]).toEqual(["failed", 1]);
  await request(sim, rerun(sim.app, name, "each"));
  await request(sim, cancel(sim.app, name));
  expect(await everything(sim)).toEqual(before);

  isBroken = false;
  await request(sim, rerun(sim.app, name, "each"));
  await sim.pass(11 * minute);
  expect(sim.attempts.slice(before.attempts + 1).map(({ node, argv }) => node + argv[1])).toEqual(["each2", "end"]);
});

test("only the nodes that neither started nor got new inputs have their results back", async () => {
  let slow = "";
  const nodes = [node("a"), node("b", after("a")), node("c", after("b")), node("other"), node("last", after("other"))];
  const sim = await afterFirstRun(nodes, {
    behave: ({ node }) => ({ ms: node === slow ? minute : 100, result: node === slow ? { kind: "lost" } : succeeded }),
  });
  slow = "b";
  await request(sim, rerun(sim.app, name, "a"));
  await request(sim, rerun(sim.app, name, "other"));
  await request(sim, cancel(sim.app, name));
  expect((await sim.run("none")).state).toBe("cancelled");
  expect(await statesOf(sim)).toEqual({
    a: "succeeded",
    b: "cancelled",
    c: "blocked",
    other: "succeeded",
    last: "succeeded",
  });
  const { nodes: statuses } = await statusOf(sim.app, name);
  expect(statuses.map(({ task_id }) => task_id.slice(-2))).toEqual(["r1", "r1", "r0", "r0", "r0"]);
});

test("a node that waits for a source has its result back, but not if an overtaken attempt may have changed its data", async () => {
  let result = succeeded;
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z");
  sim.behave = ({ graph }) => (graph === "g" ? { result } : { ms: sim.attempts.length > 1 ? 60 * minute : 100 });
  await sim.publish({ name: "up" }, [node("make", { produces: "made" })]);
  const nodes = (edit) => [node("read", { ...after("made"), retries: 1, retry_delay: "1h", description: edit })];
  await sim.publish({}, nodes("first"), [{ asset: "made" }]);
  sim.daemon();
  for (const graph of ["up", "g"]) await request(sim, start(sim.app, graph, ["none"]));
  const up = { graph: "up", partition: "none" };
  await request(sim, rerun(sim.app, up, "make"));
  const before = await everything(sim);
  await request(sim, rerun(sim.app, name, "read"));
  await request(sim, cancel(sim.app, name));
  expect(await everything(sim)).toEqual(before);

  await sim.pass(61 * minute);
  result = { kind: "failed", error: "later", cause: "transient" };
  await request(sim, rerun(sim.app, name, "read"));
  await request(sim, rerun(sim.app, up, "make"));
  await sim.publish({}, nodes("second"), [{ asset: "made" }]);
  await request(sim, rerun(sim.app, name, "read", { latest: true }));
  await request(sim, cancel(sim.app, name));
  expect(await statesOf(sim)).toEqual({ read: "cancelled" });
});

test("a follower is not refreshed, and a backfill counts the run as cancelled", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z");
  const [daily, partition] = [{ partition: "daily", start: "2026-09-14" }, "20260914"];
  sim.behave = ({ graph }) => ({ ms: graph === "hog" ? 10 * minute : 100 });
  await sim.publish(daily, [node("make", { produces: "made" })]);
  const follower = { ...daily, name: "down", trigger: "sources", refresh: true };
  await sim.publish(follower, [node("use", after("made"))], [{ asset: "made" }]);
  await sim.publish({ name: "hog" }, [node("hog")]);
  sim.daemon({ slots: { each: 1, pools: {} } });
  await request(sim, start(sim.app, "g", [partition]));
  await sim.pass(10 * second);
  await fillSlot(sim);
  const before = await sim.run(partition);
  const id = await sim.backfill({ from: partition, to: partition, all: true });
  await sim.pass(second);
  await request(sim, cancel(sim.app, { graph: "g", partition }));
  await sim.pass(20 * minute);
  expect(await sim.run(partition)).toMatchObject({ ...before, epoch: 2, cancels: 1 });
  expect(await sim.run(partition)).not.toHaveProperty("backfilled");
  expect(await sim.run(partition, "down")).toMatchObject({ state: "complete", epoch: 0 });
  expect((await sim.backfillOf(id)).settled).toEqual({ complete: 0, failed: 0, cancelled: 1 });
});

test("a run moves back to its definition and variables, without a daemon", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z");
  await sim.publish({ vars: { n: 1 } }, [node("a"), node("gone", after("a"))]);
  const daemon = sim.daemon();
  await request(sim, start(sim.app, "g", ["none"]));
  daemon.crash();
  const before = await everything(sim);
  await sim.publish({ vars: { n: 2 } }, [node("a", { produces: "moved" }), node("new")]);
  await request(sim, rerun(sim.app, name, "a", { latest: true }));
  await request(sim, cancelAndFinalize(sim.app, name));
  expect(await everything(sim)).toEqual(before);
  expect(await sim.keys("swale.assets.**")).toEqual([]);
});

test("the commands show no change, and an edit is stale as before", async () => {
  const nodes = (word) => [sh("a", `echo ${word} >&2; echo 7`, { produces: "a" }), sh("b", "echo 8", after("a"))];
  const project = new Project(nodes("first"));
  await project.run();
  project.graph(nodes("second"));
  await project.freshet(`publish ${project.file}`);
  const commands = ["status g none", "history g none", "assets", "output g none a", "logs g none a", "plan graph.toml"];
  const shown = async () => {
    const printed = [];
    for (const line of commands) printed.push((await project.freshet(line)).stdout);
    return printed;
  };
  const before = await shown();
  expect(before.at(-1)).toContain("its definition changed");
  for (const line of ["rerun g none a", "start g none --stale"]) {
    expect((await project.freshet(line)).exit).toBe(0);
    expect((await project.freshet("cancel g none")).exit).toBe(0);
    expect(await shown()).toEqual(before);
  }
  const requests = Object.values(await project.records("swale/requests")).map(({ request }) => request.kind);
  expect(requests.slice(-4)).toEqual(["rerun", "cancel", "start", "cancel"]);
});

test("a run command whose rerun is cancelled before it starts exits with 1", async () => {
  const project = new Project([sh("make", "echo 1", { produces: "made" })], { name: "up" });
  await project.run();
  const reader = { graph: { name: "g" }, source: [{ asset: "made" }], node: [sh("read", "echo 2", after("made"))] };
  project.write(project.file, stringify(reader));
  await project.run();
  await project.freshet("rerun up none make");
  const running = project.startRun("--all");
  await until(() => running.stderr.includes("waits for the source"));
  await project.freshet("cancel g none");
  expect(await running.ended).toMatchObject({ exit: 1, stderr: expect.stringContaining("before any task started") });
  expect(await project.json("status g none")).toMatchObject([{ state: "complete" }]);
});
