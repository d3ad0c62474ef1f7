import { Writable } from "node:stream";
import { expect, test } from "vitest";
import { limits } from "../../src/core/limits.js";
import { EventStreams } from "../../src/http/events.js";
import { SimulatedSystem, second } from "../daemon/simulated-system.js";
import { Project, sh, until } from "../support/project.js";
import { eventStream, serve } from "../support/web.js";

const runsIn = ({ events }) =>
  events.flatMap(({ runs = [] }) => runs.map(({ partition, state }) => `${partition} ${state}`));

test("a stream reports work from any process, resumes where it was, and says when it cannot", async () => {
  const project = new Project([sh("a", "true", { produces: "x" })]);
  const site = await serve(project);
  const first = await eventStream(site);
  await project.freshet("publish graph.toml");
  await project.freshet("start g one");
  await until(() => runsIn(first).includes("one complete"));
  const named = () => first.events.flatMap(({ graphs = [], lists = [] }) => [...graphs, ...lists]);
  await until(() => ["g", "assets", "requests"].every((name) => named().includes(name)));
  first.response.destroy();

  await project.freshet("start g two");
  await site.endsAs("/graphs/g/runs/two", "complete");
  const headers = { "last-event-id": first.events.at(-1).id };
  const resumed = await eventStream(site, { headers });
  await until(() => runsIn(resumed).includes("two complete"));
  expect([runsIn(resumed).includes("one complete"), resumed.events.some(({ all }) => all)]).toEqual([false, false]);

  expect((await site.daemon.stop("SIGTERM")).exit).toBe(0);
  const elsewhere = await eventStream(await serve(project), { headers });
  await until(() => elsewhere.events.some(({ all }) => all));
});

async function streaming() {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const streams = new EventStreams(sim.app);
  const reader = async (isStalled) => {
    const sink = new Writable({
      highWaterMark: 1024,
      write(chunk, _, done) {
        sink.taken.push({ text: String(chunk), atMs: sim.clock.now() });
        sink.goOn = done;
        if (!sink.isStalled) done();
      },
    });
    Object.assign(sink, { taken: [], isStalled });
    (await streams.open())(sink, undefined, async () => true);
    return sink;
  };
  const change = async (n) => {
    await sim.app.records.runs.put(`swale.runs.g.p${n}`, { id: `id${n}`, state: "complete" });
    await sim.pass(2);
  };
  return { sim, streams, reader, change };
}

test("500 changes a second are ten events, and none is lost", async () => {
  const { sim, reader, change } = await streaming();
  const sink = await reader(false);
  for (let n = 0; n < 1500; n++) await change(n);
  await sim.pass(second);
  const changes = sink.taken.slice(1);
  expect(Math.min(...changes.slice(1).map(({ atMs }, at) => atMs - changes[at].atMs))).toBeGreaterThanOrEqual(100);
  expect(changes.flatMap(({ text }) => JSON.parse(text.split("data: ")[1]).runs)).toHaveLength(1500);
});

test("a reader that stalls holds one event at most, holds up no other, and catches up", async () => {
  const { sim, reader, change } = await streaming();
  const [stalled, other] = [await reader(true), await reader(false)];
  for (let n = 0; n < 5000; n++) await change(n);
  await sim.pass(60 * second);
  expect(stalled.writableLength).toBeLessThan(4096);
  expect(other.taken.some(({ text }) => text.includes("p4999"))).toBe(true);
  stalled.isStalled = false;
  stalled.goOn();
  await sim.pass(second);
  expect(stalled.taken.at(-1).text).toContain('"all":true');
});

test("streams are limited in number", async () => {
  const { streams, reader } = await streaming();
  for (let n = 0; n < limits.eventStreams; n++) await reader(false);
  await expect(streams.open()).rejects.toMatchObject({ status: 503 });
});
