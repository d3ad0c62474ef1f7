import { expect, test } from "vitest";
import { auditBlobs } from "../../src/features/doctor/blob-audit.js";
import { findRun } from "../../src/features/runs/find.js";
import { historyOf, outputOf } from "../../src/features/runs/history.js";
import { node, succeeded } from "../engine/in-memory.js";
import { minute, Site } from "./site.js";

const current = { schedule: "* * * * *", current: true };
const options = { retentionMs: 4 * minute };

/** Each task has a log and a large output of its own. */
function busySite(seed, ms = 100) {
  const site = new Site("2026-09-15T00:00:30Z", seed);
  site.items = 3;
  site.behave = ({ log, node: name, idempotencyKey }) => {
    log.write("hello");
    const output = name === "list" ? Array.from({ length: site.items }, (_, i) => i) : idempotencyKey.padEnd(260_000);
    return { ms, result: site.endingOf?.(name) ?? { ...succeeded, output: JSON.stringify(output) } };
  };
  return site;
}

const sizeOf = async (site) => ({
  keys: (await site.keys()).length,
  blobs: (await site.store.blobs.names("runs/")).length,
  logs: (await site.store.blobs.logs("runs/")).length,
});

const mapped = [node("a"), node("list"), node("each", { after: ["list"], each: "{{ upstream.list }}" })];

test.each([
  ["settled", 100],
  ["active", 14_000],
])("a run that is rerun for ever takes no more space, if it is %s at each pass", async (_, ms) => {
  const site = busySite(1, ms);
  await site.publish(current, mapped);
  site.daemon(options);
  await site.pass(12 * minute);
  const early = await sizeOf(site);
  await site.pass(8 * minute);
  expect(await sizeOf(site)).toEqual(early);
  expect((await auditBlobs(site.app)).problems).toEqual([]);

  const view = await findRun(site.app, "g", "none");
  const history = await historyOf(site.app, view, "a");
  expect(history.length).toBeGreaterThan(4);
  expect(history.map(({ asked_for }) => asked_for)).toEqual(history.map(() => "firing"));
  const a = view.graph.byName.get("a");
  expect((await outputOf(site.app, view, a, history[0].rerun)).output.length).toBe(260_002);
  await expect(outputOf(site.app, view, a, 0)).rejects.toThrow(/retention has removed it/);
});

test("the members of a list that has become shorter are removed, and run again when it grows", async () => {
  const site = busySite(1);
  await site.publish(current, mapped);
  site.daemon(options);
  await site.pass(2 * minute);
  site.items = 1;
  await site.pass(10 * minute);
  const { id } = await site.run("none");
  expect(await site.store.blobs.logs(`runs/${id}/logs/each/2/`)).toEqual([]);
  expect((await site.app.records.taskStates.get(`freshet.claims.${id}.each.2`)).value).not.toHaveProperty(
    "output_blob",
  );
  site.items = 3;
  await site.pass(minute);
  expect((await site.app.records.outcomes.get("swale.tasks.g.none.each")).value).toMatchObject({
    status: "succeeded",
    members: 3,
  });
});

test("the last success of a node that keeps failing stays, wherever the daemon is killed", async () => {
  const site = busySite(2);
  await site.publish(current, [node("a", { retries: 0 })]);
  let daemon = site.daemon(options);
  await site.pass(3 * minute);
  site.endingOf = () => ({ kind: "failed", error: "no", cause: "final" });
  site.faults.crash = 0.005;
  for (let minutes = 0; minutes < 14; minutes++) {
    if (minutes === 10) site.faults.crash = 0;
    if (daemon.isDead) daemon = site.daemon(options);
    await site.pass(minute);
  }
  const history = await historyOf(site.app, await findRun(site.app, "g", "none"));
  expect(history.filter(({ status }) => status === "succeeded").map(({ rerun }) => rerun)).toEqual([2]);
  expect([(await sizeOf(site)).blobs, (await auditBlobs(site.app)).problems]).toEqual([1, []]);
});

test("without a retention, every result stays", async () => {
  const site = busySite(1);
  await site.publish(current, [node("a")]);
  site.daemon({ logRetentionMs: 2 * minute });
  await site.pass(6 * minute);
  expect((await sizeOf(site)).blobs).toBe(6);
});
