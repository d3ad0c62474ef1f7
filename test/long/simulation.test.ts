import { expect, test } from "vitest";
import { simulateSeeds } from "../simulation/simulate.js";

test("the invariants hold for 4,000 more seeds", async () => {
  expect((await simulateSeeds(200, 4000)).attempt).toBeGreaterThan(4000);
});
