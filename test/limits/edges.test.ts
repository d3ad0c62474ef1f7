// Just within a limit. test/long/limits.test.ts goes past each.
import { expect, test } from "vitest";
import { listPartitions } from "../../src/core/schedules/timeline.js";
import { SourceText } from "../../src/definition/source-text.js";

test.each([
  ["minutely", "20260101T0000", "20260101T2359", 1440],
  ["hourly", "20260101T00", "20260131T23", 744],
  // Samoa left out 30 December 2011.
  ["daily", "20110101", "20111231", 364],
  ["weekly", "2020W01", "2020W53", 53],
  ["monthly", "200002", "209912", 1199],
])("a range of %s partitions may reach its limit, and not pass it", (kind, from, to, count) => {
  const timeline = { partitioning: { kind, timezone: "Pacific/Apia" } };
  expect(listPartitions(timeline, { from, to }, count)).toHaveLength(count);
  expect(() => listPartitions(timeline, { from, to }, count - 1)).toThrow(`more than ${count - 1} partitions`);
});

test.each(["", "x"])("an error in a very long line has its true column, and whole characters around it", (odd) => {
  const waves = "\u{1f30a}".repeat(5000);
  const text = `first\n${waves}${odd}here${waves}\nlast`;
  const at = text.indexOf("here");
  const fault = new SourceText("f", text).diagnosticAt(at, at + 4, "wrong");
  expect(fault).toMatchObject({ line: 2, column: 5001 + odd.length, length: 4 });
  expect(fault.text).toMatch(/^\u{1f30a}{100,400}x?here\u{1f30a}{100,400}$/u);
  expect([...fault.text].slice(fault.column - fault.text_column).join("")).toMatch(/^here/);
});
