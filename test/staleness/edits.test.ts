// @module-tag tools
import { expect, test } from "vitest";
import { compareWithScratch } from "./edits.js";

test("after random edits, --stale gives what a run from scratch does, and runs nothing needlessly", async () => {
  const seen = await compareWithScratch(Array(16).keys());
  for (const what of [
    "script",
    "imports",
    "library",
    "data",
    "key",
    "written",
    "renamed",
    "spared",
    "untouched",
    "ran",
  ])
    expect(seen[what], what).toBeGreaterThan(2);
});
