import { expect, test } from "vitest";
import { partitionIn, rangeIn } from "../../src/core/schedules/timeline.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { UsageError } from "../../src/util/errors.js";

const timeline = (kind) => ({ partitioning: { kind, timezone: "UTC" } });
const now = Date.parse("2026-09-16T12:00Z");

test.each([
  ...["2026_09_05", "15Sep2026", "260912", "202609", "20260915T02", "2026W38", "1d", "2026_09_05=acme"],
  ...["yesterday", "Latest", "TODAY", "now", "monday", "lastWeek", "Sep_15th", "Q3_2026", "d20260905", "today=acme"],
])("%s is refused on a daily graph", (typed) => {
  expect(() => partitionIn(timeline("daily"), typed, now)).toThrow(UsageError);
});

test("other names are taken as they are, and so is any on a graph without times", () => {
  const names = ["acme", "marketing", "test1", "today_test", "north", "trial_2"];
  expect(names.map((name) => partitionIn(timeline("daily"), name, now))).toEqual(names);
  const times = ["yesterday", "2026_09_05", "260912"];
  expect(times.map((name) => partitionIn(timeline("none"), name, now))).toEqual(times);
});

test("a refusal gives the spelling where that is plain", () => {
  expect(() => partitionIn(timeline("hourly"), "2026_09_05t02", now)).toThrow("write 20260905T02");
});

test("a day with a short year is not taken for a month of a far century", () => {
  expect(() => partitionIn(timeline("monthly"), "260912", now)).toThrow("the year in full");
  expect(() => rangeIn(timeline("daily"), { from: "260901", to: "260912" }, now)).toThrow("the year in full");
});

async function startOf(partition, start) {
  const header = `[graph]\nname = "g"\npartition = "${partition}"\ntimezone = "Asia/Tokyo"\nstart = ${start}`;
  const text = `${header}\n[[node]]\nname = "a"\noperator = "shell"\nparams.command = "true"`;
  return (await parseDefinition("g.toml", Buffer.from(text))).graph.start;
}

test.each([
  ["hourly", "2026-01-01T00:00:00Z", "20260101T00"],
  ["hourly", "2026-01-01T05:00:00+02:00", "20260101T03"],
  ["hourly", "2026-01-01T09:00:00", "20260101T00"],
  ["daily", "2026-01-01T15:00:00Z", "20260102"],
  ["minutely", '"2026-01-01T00:15:00.000Z"', "20260101T0015"],
])("on a %s graph in Tokyo, start = %s is %s", async (partition, start, key) => {
  expect(await startOf(partition, start)).toBe(key);
});

test("a time of day is no start, nor is the middle of a partition", async () => {
  await expect(startOf("daily", "2026-01-01T00:00:00Z")).rejects.toThrow("lies within 20260101");
  await expect(startOf("hourly", "10:00:00")).rejects.toThrow('"start" must name a day');
});
