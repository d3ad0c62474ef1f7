// A preview names the other runs that a change will start. Each preview is compared with the runs that then get tasks.
import { expect, test } from "vitest";
import { readRun } from "../../src/features/runs/find.js";
import { mark, previewMark } from "../../src/features/runs/mark.js";
import { rerun, rerunEffect } from "../../src/features/runs/rerun.js";
import { start, startEffect } from "../../src/features/runs/start.js";
import { node } from "../engine/in-memory.js";
import { minute, SimulatedSystem } from "./simulated-system.js";

const day = "20260102";
const up = { graph: "up", partition: day };
const failed = { kind: "failed", error: "as planned", cause: "final" };

class Graphs extends SimulatedSystem {
  failing = new Set();
  behave = ({ graph, node }) => (this.failing.has(`${graph}.${node}`) ? { result: failed } : {});

  /** Publishes the graph `up`, which produces the asset `u` and checks it with the node `check`. */
  static async withUp(graph) {
    const sim = new Graphs("2026-02-01T00:00:00Z");
    const nodes = [node("u", { produces: "u" }), node("check", { checks: "u" })];
    await sim.publish({ name: "up", partition: "daily", ...graph }, nodes);
    sim.daemon();
    return sim;
  }

  /** Publishes a graph that produces the asset of its own name. */
  reader(name, sources, graph) {
    const consumes = sources.map((source) => source.name ?? source.asset);
    const nodes = [node("x", { produces: name, consumes }), node("mail", { after: ["x"] })];
    return this.publish({ name, partition: "daily", ...graph }, nodes, sources);
  }

  async make(graph, ...partitions) {
    await start(this.app, graph, partitions);
    await this.pass(minute);
  }

  async compare(own, effect, act) {
    this.failing.clear();
    const before = this.attempts.length;
    expect((await this.finish(act(effect.preview))).outcome.kind).not.toBe("refused");
    await this.pass(minute);
    const label = ({ graph, partition }) => `${graph}/${partition}`;
    const ran = new Set(
      this.attempts
        .slice(before)
        .map(label)
        .filter((run) => !run.startsWith(label(own))),
    );
    expect(effect.downstream.runs.map(label).sort()).toEqual([...ran].sort());
    return effect.downstream.runs.map((run) => `${label(run)} ${run.how}`);
  }

  async rerun(name, node) {
    const effect = await rerunEffect(this.app, await readRun(this.app, name), node, {});
    return this.compare(name, effect, (preview) => rerun(this.app, name, node, { preview }));
  }
}

const follows = { trigger: "sources", refresh: true };

test("a rerun names what is refreshed, through windows and further graphs, but not for a check alone", async () => {
  const sim = await Graphs.withUp({ start: day });
  await sim.reader("ref", [{ asset: "u", last: 2 }], follows);
  await sim.reader("far", [{ asset: "ref" }, { asset: "u" }], follows);
  await sim.reader("once", [{ asset: "u" }], { trigger: "sources" });
  await sim.reader("old", [{ asset: "u" }], { refresh: true, catchup: "1d" });
  await sim.make("up", day, "20260103");
  await sim.make("old", day);
  expect((await sim.rerun(up, "u")).sort()).toEqual(
    ["far/20260102", "far/20260103", "ref/20260102", "ref/20260103"].map((run) => `${run} refreshed`),
  );
  expect(await sim.rerun(up, "check")).toEqual([]);
});

test("a fixed check names what is triggered, but no run that lacks another source", async () => {
  const sim = await Graphs.withUp();
  await sim.publish({ name: "never", partition: "daily" }, [node("n", { produces: "n" })]);
  await sim.reader("down", [{ asset: "u" }], follows);
  await sim.reader("both", [{ asset: "u" }, { asset: "n" }], follows);
  await sim.reader("next", [{ asset: "down" }], { ...follows, keys: ["a", "b"] });
  sim.failing.add("up.check");
  await sim.make("up", day);
  expect(await sim.rerun(up, "check")).toEqual(
    [`down/${day}`, `next/${day}=a`, `next/${day}=b`].map((run) => `${run} triggered`),
  );
});

test("a start says what waits for a source, and a mark names that run, or is refused if it did not", async () => {
  const sim = await Graphs.withUp();
  const { app } = sim;
  await sim.reader("wt", [{ asset: "u" }]);
  sim.failing.add("up.u");
  await sim.make("up", day);
  const marking = { graph: "up", partitions: day, node: "u", output: "1" };
  const act = (preview) => mark(app, { ...marking, preview });
  const early = await previewMark(app, marking);
  expect(await startEffect(app, "wt", [day], {})).toMatchObject({
    task_count: 0,
    unblocked: [],
    waiting: [
      { node: "x", for: ["u"], blocked: true, source_problem: `u of up/${day} failed` },
      { node: "mail", for: ["x"], blocked: true },
    ],
  });
  await sim.make("wt", day);
  expect((await sim.finish(act(early.preview))).outcome.kind).toBe("refused");
  expect(await sim.compare(up, await previewMark(app, marking), act)).toEqual([`wt/${day} goes_on`]);
});

test("a start's preview counts on a source that is still running", async () => {
  const sim = await Graphs.withUp();
  await sim.reader("wt", [{ asset: "u" }]);
  await start(sim.app, "up", [day]);
  expect(await startEffect(sim.app, "wt", [day], {})).toMatchObject({ unblocked: ["x", "mail"], waiting: [] });
});

test("a start of all keys names their roll-up, and the reader of the latest", async () => {
  const sim = await Graphs.withUp({ keys: ["a", "b"] });
  await sim.reader("sum", [{ asset: "u" }], follows);
  await sim.reader("now", [{ asset: "sum", latest: true }], { refresh: true, partition: undefined });
  await sim.make("up", "20260101");
  await sim.make("now", "none");
  const effect = await startEffect(sim.app, "up", [day], {});
  const named = await sim.compare(up, effect, (preview) => start(sim.app, "up", [day], { preview }));
  expect(named).toEqual([`sum/${day} triggered`, "now/none refreshed"]);
});

test("a graph's own later partitions go on, and those past the first hundred are counted", async () => {
  const sim = await Graphs.withUp();
  await sim.reader("past", [{ name: "y", asset: "past", offset: -1 }], { partition: "hourly", start: `${day}T00` });
  const hours = Array.from(
    { length: 104 },
    (_, at) => `2026010${2 + Math.floor(at / 24)}T${`${at % 24}`.padStart(2, "0")}`,
  );
  sim.failing.add("past.x");
  await sim.make("past", ...hours.slice(0, 3));
  const first = { graph: "past", partition: hours[0] };
  expect(await sim.rerun(first, "x")).toEqual(hours.slice(1, 3).map((hour) => `past/${hour} goes_on`));
  await sim.make("past", ...hours.slice(4));
  await start(sim.app, "past", ["20260106T08"]);
  const { downstream } = await startEffect(sim.app, "past", [hours[3]], {});
  expect([downstream.runs.length, downstream.total, downstream.is_whole]).toEqual([100, 101, true]);
});
