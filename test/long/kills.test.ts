import { expect, test } from "vitest";
import { survivesKills } from "../support/kills.js";

test.each([2, 3, 4])("a long run survives being killed throughout, seed %d", async (seed) => {
  expect(await survivesKills(seed, 20)).toBeGreaterThan(40);
});
