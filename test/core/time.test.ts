import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { boundsOf, latestPartition, partitionAt, resolvePartition } from "../../src/core/partitions/partition.js";
import { CronError, parseCron } from "../../src/core/schedules/cron.js";
import { listPartitions, rangeIn } from "../../src/core/schedules/timeline.js";
import { systemClock } from "../../src/platform/clock.js";
import { formatDuration, formatTime, parseDuration } from "../../src/util/time/duration.js";

describe("durations", () => {
  test.each([
    ["0s", 0],
    ["007m", 420_000],
    ["2d", 172_800_000],
    ["1h30m", 5_400_000],
    ["1.5h", 5_400_000],
    ["500ms", 500],
  ])("%s is %d ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

  test.each(["", "5", "5M", " 5m", "-1s", "soon", "18446744073709551616s"])("%j is refused", (text) => {
    expect(parseDuration(text)).toBeUndefined();
  });

  test("the longest that swale takes still gives a valid date", () => {
    expect(new Date(Date.now() + parseDuration("18446744073709551615s")).getUTCFullYear()).toBeGreaterThan(3000);
  });

  test("they are shown in at most two units", () => {
    expect([850, 2440, 59_990, 185_000, 187_200_000].map(formatDuration)).toEqual([
      "850ms",
      "2.4s",
      "1m",
      "3m5s",
      "2d4h",
    ]);
  });

  test("a timer longer than Node's limit does not fire early", () => {
    vi.useFakeTimers();
    const action = vi.fn();
    systemClock.after(2 ** 32, action);
    vi.advanceTimersByTime(2 ** 32 - 1);
    const early = action.mock.calls.length;
    vi.advanceTimersByTime(1);
    vi.useRealTimers();
    expect([early, action.mock.calls.length]).toEqual([0, 1]);
  });
});

describe("cron", () => {
  const days = (text, month = 6) =>
    Array.from({ length: 31 }, (_, i) => new Date(Date.UTC(2026, month - 1, i + 1)))
      .filter((date) => date.getUTCMonth() === month - 1 && parseCron(text).matchesDay(date))
      .map((date) => date.getUTCDate());

  // June 2026 starts on a Monday, and August on a Saturday.
  test.each([
    ["0 6 * * Sat-Sun", 6, [6, 7, 13, 14, 20, 21, 27, 28]],
    ["0 6 * * 6-7", 6, [6, 7, 13, 14, 20, 21, 27, 28]],
    ["0 6 ? * 0", 6, [7, 14, 21, 28]],
    ["0 6 10 * 5", 6, [5, 10, 12, 19, 26]],
    ["0 6 8-14 * +5", 6, [12]],
    ["0 6 1-10/4,L * ?", 6, [1, 5, 9, 30]],
    ["0 6 LW * *", 5, [29]],
    ["0 6 13W,21w * *", 6, [12, 22]],
    ["0 6 1W * *", 8, [3]],
    ["0 6 * * 5#2", 6, [12]],
    ["0 6 * * 5L,mon#L", 6, [26, 29]],
    ["0 6 * jan-may *", 6, []],
    ["0 0 30 2 *", 2, []],
    ["@MONTHLY", 6, [1]],
  ])("%s in month %d fires on %j", (text, month, expected) => expect(days(text, month)).toEqual(expected));

  test("mon-sun is every day, and steps count from the start of their range", () => {
    expect(days("0 6 * * mon-sun")).toHaveLength(30);
    expect(parseCron(" */20  3-9/3,4 * * * ")).toMatchObject({ minutes: [0, 20, 40], hours: [3, 4, 6, 9] });
  });

  const refused = [
    "0 0 0 * * *",
    "* * * *",
    "5/5 * * * *",
    "/5 * * * *",
    "*/0 * * * *",
    "9-3 * * * *",
    "60 * * * *",
    "0 0 0 * *",
  ];
  test.each([...refused, "0 0 * * 8", "? 0 * * *", "0 0 * * 5#6", "0, 0 * * *", "@midnight", "@reboot", ""])(
    "%j is refused",
    (text) => {
      expect(() => parseCron(text)).toThrow(CronError);
    },
  );
});

describe("partitions", () => {
  const partitionRange = (from, to, partitioning) =>
    listPartitions({ partitioning }, rangeIn({ partitioning }, { from, to }, 0));
  const cut = (kind, timezone = "UTC") => ({ kind, timezone });
  const span = (key, ...partitioning) => {
    const bounds = boundsOf(key, cut(...partitioning));
    return bounds && `${formatTime(bounds.start_ms)} ${formatTime(bounds.end_ms)}`;
  };

  test.each([
    ["20261101", "daily", "America/Los_Angeles", "2026-11-01T07:00:00Z 2026-11-02T08:00:00Z"],
    ["20260308", "daily", "America/Los_Angeles", "2026-03-08T08:00:00Z 2026-03-09T07:00:00Z"],
    ["20181104", "daily", "America/Sao_Paulo", "2018-11-04T03:00:00Z 2018-11-05T02:00:00Z"],
    ["20111230", "daily", "Pacific/Apia", undefined],
    ["20261101T09", "hourly", "America/Los_Angeles", "2026-11-01T09:00:00Z 2026-11-01T10:00:00Z"],
    ["20260915T0215", "minutely", "Asia/Kolkata", "2026-09-15T02:15:00Z 2026-09-15T02:16:00Z"],
    ["2026W53", "weekly", "UTC", "2026-12-28T00:00:00Z 2027-01-04T00:00:00Z"],
    ["2025W53", "weekly", "UTC", undefined],
    ["202610", "monthly", "Europe/Berlin", "2026-09-30T22:00:00Z 2026-10-31T23:00:00Z"],
    ["acme", "daily", "UTC", undefined],
    ["20260915", "none", "UTC", undefined],
  ])("%s, %s in %s, spans %s", (key, kind, zone, expected) => expect(span(key, kind, zone)).toBe(expected));

  test("every instant lies in exactly one partition", () => {
    const zones = [
      "UTC",
      "America/St_Johns",
      "America/Havana",
      "Australia/Lord_Howe",
      "Pacific/Apia",
      "Asia/Kathmandu",
    ];
    const changes = [
      "2006-10-29T02:31Z",
      "2026-11-01T05:00Z",
      "2026-03-08T05:00Z",
      "2011-12-30T10:00Z",
      "2021-01-01T00:00Z",
    ];
    const instant = fc.oneof(
      fc.integer({ min: 0, max: Date.UTC(2040, 0) }),
      fc
        .tuple(fc.constantFrom(...changes), fc.integer({ min: -180, max: 180 }))
        .map(([at, minutes]) => Date.parse(at) + minutes * 60_000),
    );
    const kinds = fc.constantFrom("minutely", "hourly", "daily", "weekly", "monthly");
    const holds = (at, kind, zone) => {
      const { start_ms, end_ms } = boundsOf(partitionAt(at, kind, zone), cut(kind, zone));
      expect(start_ms <= at && at < end_ms).toBe(true);
      expect(boundsOf(partitionAt(end_ms, kind, zone), cut(kind, zone)).start_ms).toBe(end_ms);
    };
    fc.assert(fc.property(instant, kinds, fc.constantFrom(...zones), holds), { seed: 1, numRuns: 3000 });
  });

  test("the latest is the last that has ended, in the graph's zone", () => {
    const now = Date.parse("2026-09-15T23:30Z");
    const cuts = [
      cut("daily"),
      cut("daily", "Europe/Berlin"),
      cut("hourly"),
      cut("weekly"),
      cut("monthly"),
      cut("none"),
    ];
    expect(cuts.map((each) => latestPartition(each, now))).toEqual([
      "20260914",
      "20260915",
      "20260915T22",
      "2026W37",
      "202608",
      "none",
    ]);
  });

  test("friendly spellings give the compact key, and other keys stay as they are", () => {
    const typed = ["2026-09-15", "2026-09-15T02", "2026-09-15T02:15", "2026-w38", "2026-09", "acme"];
    const keys = ["20260915", "20260915T02", "20260915T0215", "2026W38", "202609", "acme"];
    const kinds = ["daily", "hourly", "minutely", "weekly", "monthly", "daily"];
    expect(typed.map((text, i) => resolvePartition(text, cut(kinds[i])))).toEqual(keys);
    expect(keys.map((key) => resolvePartition(key, cut("daily")))).toEqual(keys);
    expect(resolvePartition("20260230", cut("none"))).toBe("20260230");
  });

  test.each(["20260230", "2026-02-30", "2026-09", "123", "15/09/2026", "a".repeat(17), "a.b", ""])(
    "%j is refused for a daily graph",
    (text) => {
      expect(() => resolvePartition(text, cut("daily"))).toThrow(/partition/);
    },
  );

  test("a range holds both ends, and a huge one is refused", () => {
    expect(partitionRange("2026W52", "2027W01", cut("weekly"))).toEqual(["2026W52", "2026W53", "2027W01"]);
    expect(partitionRange("20111229", "20111231", cut("daily", "Pacific/Apia"))).toEqual(["20111229", "20111231"]);
    expect(() => partitionRange("20260102", "20260101", cut("daily"))).toThrow("is after");
    expect(() => partitionRange("20000101T00", "99990101T00", cut("hourly"))).toThrow("more than 100000");
  });
});
