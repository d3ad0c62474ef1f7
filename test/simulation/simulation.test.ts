// @module-tag slow
import { expect, test } from "vitest";
import { simulatePromotions } from "./promotions.js";
import { simulate, simulateSeeds } from "./simulate.js";

const faults = [
  "crash",
  "freeze",
  "clockStep",
  "lostAnswer",
  "lateAnswer",
  "falseConflict",
  "lostOffer",
  "repeatedOffer",
  "writes lost",
  "throttled",
  "racedWrite",
];
const objectStore = [
  "commit lost a race",
  "rows filed",
  "layers merged",
  "deletes forgotten",
  "object swept",
  "key expired",
  "early claim given back",
];
const requests = ["rerun", "mark", "cancel", "changed", "backfill", "edit published"];
const runs = ["complete", "failed", "cancelled", "expired", "replaced", "followed", "left waiting"].map(
  (what) => `run ${what}`,
);
const epochs = ["firing", "backfill", "trigger", "refresh", "rearm"].map((kind) => `epoch of ${kind}`);
const taskStates = ["idle", "waiting for retry", "waiting for sensor", "waiting for source"].map(
  (state) => `claim ${state}`,
);
const tasks = [
  "node skipped",
  "outcome restored",
  "run restored",
  "last good result",
  "outcome reused",
  "several assets",
  "source read",
  "several partitions read",
  "source done without",
  "refresh checked",
  "log debouncing",
  "batch of several",
  "batch partly claimed",
  "member kept",
  "pool full",
  "several pools",
  "rate reached",
  "throttle passed",
  "limited run",
  "overlap",
  "claim with its inputs",
  "claim skipped in a turn",
  "rename bound",
  "renamed plan",
  "graph renamed",
  "log renamed",
];

test("the invariants hold through every kind of fault, and the seeds reach every kind of work", async () => {
  const seen = await simulateSeeds(0, 200);
  // Only one seed in ten runs on an object store, which may be too few for its rarest events.
  for (let seed = 208; seed < 1000 && objectStore.some((what) => !seen[what]); seed += 10)
    Object.assign(seen, await simulateSeeds(seed, 1));
  expect(
    [...faults, ...requests, ...runs, ...epochs, ...taskStates, ...tasks, ...objectStore].filter((what) => !seen[what]),
  ).toEqual([]);
}, 300_000);

test.each([7, 8, 19])("seed %i replays exactly", async (seed) => {
  const [first, again, other] = [await simulate(seed), await simulate(seed), await simulate(seed + 10)];
  expect(first.trace.length).toBeGreaterThan(50);
  expect(again.digest).toBe(first.digest);
  expect(other.digest).not.toBe(first.digest);
});

test(
  "a promotion or an undo that is killed is whole or absent for every reader",
  () => simulatePromotions(0, 30),
  120_000,
);
