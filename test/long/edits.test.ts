import { expect, test } from "vitest";
import { compareWithScratch } from "../staleness/edits.js";

test("over many more projects, --stale gives what a run from scratch does, and runs nothing needlessly", async () => {
  const seen = await compareWithScratch(Array.from({ length: 150 }, (_, at) => 1000 + at));
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(20);
});
