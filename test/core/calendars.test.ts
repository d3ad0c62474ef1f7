// Compares the rules of calendars with plain lists of days, over seeded random calendars.
import { expect, test } from "vitest";
import { formatDays, weekdays } from "../../src/core/partitions/calendar.js";
import { boundsOf, eachPartition, partitionAt } from "../../src/core/partitions/partition.js";
import { partitionsUsing, windowOf } from "../../src/core/partitions/windows.js";
import { coverageOf } from "../../src/core/schedules/coverage.js";
import { parseCron } from "../../src/core/schedules/cron.js";
import { dueAtMs, lateAfterMs } from "../../src/core/schedules/due-times.js";
import { isScheduled, latestIn, partitionsIn, ticksAfter, ticksUpTo } from "../../src/core/schedules/timeline.js";
import { seededRng } from "../support/rng.js";

const [hour, day] = [3_600_000, 86_400_000];
const monday = Date.UTC(2026, 0, 5);
const nameOf = (number) => new Date(monday + number * day).toISOString().slice(0, 10).replaceAll("-", "");
const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => from + at);
const zones = ["UTC", "America/New_York", "Asia/Kolkata"];
const workdays = weekdays.slice(0, 5);

/** Returns a daily timeline, and its days as numbers. The clocks change in New York on day 62. */
function randomCalendar(rng, timezone = "UTC") {
  const always = rng.pick(weekdays);
  const days = rng.chance(0.8) ? weekdays.filter((each) => each === always || rng.chance(0.6)) : undefined;
  const off = numbers(40, 90).filter(() => rng.chance(0.15));
  const partitioning = { kind: "daily", timezone, days, except: new Set(off.map(nameOf)) };
  const existing = numbers(-140, 280).filter(
    (each) => !off.includes(each) && (days ?? weekdays).includes(weekdays[(each + 140) % 7]),
  );
  return { timeline: { partitioning }, existing };
}

function until(values, isLast) {
  const found = [];
  for (const value of values) {
    if (isLast(value)) break;
    found.push(value);
  }
  return found;
}

test("ranges and latest have exactly the days that exist", () => {
  for (let seed = 0; seed < 30; seed++) {
    const rng = seededRng(seed);
    const { timeline, existing } = randomCalendar(rng, rng.pick(zones));
    const [from, to] = [rng.between(30, 60), rng.between(60, 100)];
    const expected = existing.filter((each) => each >= from && each <= to).map(nameOf);
    const range = { from: nameOf(from), to: nameOf(to) };
    expect([...partitionsIn(timeline, range)], `seed ${seed}`).toEqual(expected);
    expect([...partitionsIn(timeline, range, true)], `seed ${seed}`).toEqual(expected.toReversed());
    const noon = monday + to * day + 12 * hour;
    expect(latestIn(timeline, noon), `seed ${seed}`).toBe(nameOf(existing.findLast((each) => each < to)));
  }
});

test("ticks run no day twice or early, and lose none unless validate warns", () => {
  for (let seed = 0; seed < 40; seed++) {
    const rng = seededRng(seed);
    const { timeline: plain, existing } = randomCalendar(rng, rng.pick(zones));
    const { days = weekdays } = plain.partitioning;
    const mornings = days.map((each) => weekdays[(weekdays.indexOf(each) + 1) % 7]);
    const [fires, isCovering] = rng.pick([
      ["*", true],
      [days.join(), true],
      [mornings.join(), true],
      ["mon,thu", false],
    ]);
    const timeline = { ...plain, schedule: parseCron(`30 2 * * ${fires}`) };
    const [fromMs, toMs] = [monday, monday + 130 * day];
    const ticks = until(ticksAfter(timeline, fromMs), ({ atMs }) => atMs > toMs);
    const back = until(ticksUpTo(timeline, toMs), ({ atMs }) => atMs <= fromMs);
    expect(back.reverse(), `seed ${seed}`).toEqual(ticks);
    for (const { atMs, partition } of ticks)
      expect(atMs, `seed ${seed}`).toBeGreaterThanOrEqual(boundsOf(partition, timeline.partitioning).end_ms);
    const ran = ticks.map(({ partition }) => partition).filter((each) => each >= nameOf(30) && each <= nameOf(100));
    const all = existing.filter((each) => each >= 30 && each <= 100).map(nameOf);
    const scheduled = numbers(30, 100)
      .map(nameOf)
      .filter((each) => isScheduled(timeline, each));
    expect(ran, `seed ${seed}`).toEqual(scheduled);
    const coverage = coverageOf(timeline.schedule, "daily", timeline.partitioning);
    if (isCovering) expect(coverage, `seed ${seed}`).toBe("all");
    expect(ran, `seed ${seed}`).toEqual(coverage === "all" ? all : all.filter((each) => ran.includes(each)));
  }
});

test("a current schedule ends Friday with its first tick of the weekend, and then rests", () => {
  const partitioning = { kind: "daily", timezone: "UTC", days: workdays };
  const timeline = { partitioning, schedule: parseCron("0 */12 * * *"), isCurrent: true };
  const ticks = until(ticksAfter(timeline, monday + 4 * day), ({ atMs }) => atMs > monday + 7 * day);
  expect(ticks.map(({ atMs, partition }) => [(atMs - monday) / day, partition])).toEqual([
    [4.5, nameOf(4)],
    [5, nameOf(4)],
    [7, nameOf(7)],
  ]);
});

test("offset and last count the producer's days, and each reader of a day is found", () => {
  for (let seed = 0; seed < 100; seed++) {
    const rng = seededRng(seed);
    const { timeline: producer, existing } = randomCalendar(rng);
    const weekly = { partitioning: { kind: "weekly", timezone: "UTC", weekStart: rng.pick(weekdays) } };
    const consumer = rng.chance(0.3) ? weekly : randomCalendar(rng).timeline;
    const source = { offset: rng.between(-3, 2), last: rng.pick([undefined, 1, 4]) };
    const { offset, last } = source;
    const [from, to] = [50, 80].map((each) => partitionAt(monday + each * day, consumer.partitioning.kind, "UTC"));
    for (const partition of partitionsIn(consumer, { from, to })) {
      const bounds = boundsOf(partition, consumer.partitioning);
      const [first, end] = [bounds.start_ms, bounds.end_ms].map((ms) => (ms - monday) / day);
      const [earlier, later] = [existing.filter((each) => each < first), existing.filter((each) => each >= end)];
      const own = existing.filter((each) => each >= first && each < end);
      // A day off takes a place of its own among the days, which holds nothing.
      const line = [...earlier, ...(own.length === 0 && offset !== 0 ? [undefined] : own), ...later];
      const stop = line.length - later.length + offset;
      const taken = last === undefined ? line.slice(earlier.length + offset, stop) : line.slice(0, stop);
      const expected = taken.filter((each) => each !== undefined).slice(-(last ?? 7));
      const { partitions, isList } = windowOf(source, consumer, { partition, bounds }, producer);
      expect(partitions, `seed ${seed}, ${partition}`).toEqual(expected.map(nameOf));
      expect(isList).toBe(last === undefined ? consumer === weekly : last > 1);
      // A partition that reads nothing is started with the producer's next day.
      for (const read of partitions.length > 0 ? partitions : [nameOf(later[0])])
        expect(partitionsUsing(source, consumer, producer, read), `seed ${seed}, ${read}`).toContain(partition);
    }
  }
});

test("weeks of any start tile time, and have the name of the ISO week that holds most of their days", () => {
  for (const weekStart of weekdays) {
    const partitioning = { kind: "weekly", timezone: "America/New_York", weekStart };
    let endMs: number | undefined;
    for (const week of eachPartition("2019W50", "2022W03", partitioning)) {
      const { start_ms, end_ms, date } = boundsOf(week, partitioning);
      expect(start_ms).toBe(endMs ?? start_ms);
      expect(weekdays[(new Date(date).getUTCDay() + 6) % 7]).toBe(weekStart);
      expect(partitionAt(Date.parse(date) + 3 * day, "weekly", "UTC")).toBe(week);
      for (const ms of [start_ms, end_ms - 1])
        expect(partitionAt(ms, "weekly", "America/New_York", weekStart)).toBe(week);
      endMs = end_ms;
    }
  }
});

test.each(["*", "mon-fri", "tue-sat"])("data on time under `0 6 * * %s` has the same slack on every day", (fires) => {
  const partitioning = { kind: "daily", timezone: "UTC", days: workdays, except: new Set([nameOf(9), nameOf(14)]) };
  const timeline = { partitioning, schedule: parseCron(`0 6 * * ${fires}`) };
  const due = Array.from(partitionsIn(timeline, { from: nameOf(0), to: nameOf(30) }), (each) =>
    dueAtMs(timeline, each),
  );
  const slack = due.slice(1).map((nextMs, at) => (lateAfterMs(timeline, due[at], 26 * hour) - nextMs) / hour);
  expect(new Set(slack)).toEqual(new Set([2]));
});

test("the data of a current schedule ages on every day but the days off", () => {
  const partitioning = { kind: "daily", timezone: "UTC", days: workdays };
  const timeline = { partitioning, schedule: parseCron("0 * * * *"), isCurrent: true };
  const lateAt = (hours) => (lateAfterMs(timeline, monday + hours * hour, 2 * hour) - monday) / hour;
  expect([4 * 24 + 10, 4 * 24 + 23, 5 * 24].map(lateAt)).toEqual([4 * 24 + 12, 7 * 24 + 1, 7 * 24 + 2]);
});

test("days are shown as ranges", () => {
  expect([workdays, ["mon", "tue", "thu", "fri", "sat"], ["sun"]].map(formatDays)).toEqual([
    "mon-fri",
    "mon,tue,thu-sat",
    "sun",
  ]);
});
