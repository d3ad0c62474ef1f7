// FAULT_SEED and FAULT_ROUNDS choose another or a longer run.
import { expect, test } from "vitest";
import { tryFleet } from "../fleet/faults.js";

const [seed, rounds] = [Number(process.env.FAULT_SEED ?? 2), Number(process.env.FAULT_ROUNDS ?? 4)];

test(`a fleet keeps the invariants through ${rounds} rounds of faults`, { timeout: rounds * 400_000 }, async () => {
  expect((await tryFleet({ seed, rounds })).violations).toEqual([]);
});

test("the checker fails when workers write claims without compare-and-set", async () => {
  // The server ignores a header that it does not know.
  const condition = /(HPUB \$KV\.freshet_records\.freshet\.claims\.[^{]*?Nats-)Expected/g;
  const { violations } = await tryFleet({ seed, rounds: 0, tamper: (text) => text.replace(condition, "$1Unheeded") });
  expect(violations).toContainEqual(
    expect.stringMatching(/^3: freshet\.claims\..*\.late at rerun 0 had an outcome, and was written again/),
  );
});
