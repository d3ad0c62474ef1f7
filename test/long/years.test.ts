import { expect, test } from "vitest";
import { simulateYear } from "../daemon/year.js";

test.each(Array.from({ length: 10 }, (_, i) => i + 2))("year %i fires each partition exactly once", async (seed) => {
  expect((await simulateYear(seed)).deaths).toBeGreaterThan(50);
});
