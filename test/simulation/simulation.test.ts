import { expect, test } from "vitest";
import { simulate, simulateSeeds } from "./simulate.js";

const { SEED } = process.env;

test("the invariants hold through crashes, freezes, reruns, marks and cancels", async () => {
  if (SEED) return void (await simulateSeeds(Number(SEED), 1));
  const seen = await simulateSeeds(0, 200);
  const reached = [
    "run complete",
    "run failed",
    "run cancelled",
    "run followed",
    "rerun",
    "changed",
    "node skipped",
    "node marked",
    "pool full",
    "false conflict",
    "several assets",
    "handler rearmed",
  ];
  for (const what of [...reached, "claim waiting", "claim idle", "member kept", "attempt taken over", "overlap"]) {
    expect(seen[what], what).toBeGreaterThan(0);
  }
});

test("a seed replays exactly", async () => {
  const [first, again, other] = [await simulate(7), await simulate(7), await simulate(8)];
  expect(first.trace.length).toBeGreaterThan(100);
  expect(again.digest).toBe(first.digest);
  expect(other.digest).not.toBe(first.digest);
});

/** A store that treats writes to one family of keys wrongly. */
const broken = (family, put) => (store) => ({
  blobs: store.blobs,
  close: () => store.close(),
  bucket(name) {
    const bucket = store.bucket(name);
    return {
      ...bucket,
      put: (key, ...rest) => (key.includes(family) ? put(bucket, key, ...rest) : bucket.put(key, ...rest)),
    };
  },
});
const unconditional = (bucket, key, value) => bucket.put(key, value);

test.each([
  ["claims lose their compare-and-set", broken(".claims.", unconditional), /invariant [35]/],
  ["run records lose their compare-and-set", broken("swale.runs.", unconditional), /invariant 1/],
  ["pools' leases are never written", broken("slots.", async () => 1), /invariant 8/],
  ["the history is never written", broken(".history.", async () => "conflict"), /invariant 1: .* is lost/],
  ["task records are never written", broken("swale.tasks.", async () => 1), /invariant 6/],
])("the referee notices when %s", async (_, tamper, violation) => {
  const found = [];
  for (let seed = 0; seed < 30 && !found.some((message) => violation.test(message)); seed++) {
    found.push(...(await simulate(seed, tamper)).violations);
  }
  expect(found).toContainEqual(expect.stringMatching(violation));
});
