import { expect, test } from "vitest";
import { survivesKills } from "../support/kills.js";
import { forBothKinds } from "../support/kinds.js";

forBothKinds((Kind) => {
  test.each([2, 3])("a long run of kills, with the seed %i", async (seed) => {
    expect(await survivesKills(Kind, seed, 20)).toBeGreaterThan(40);
  });
});
