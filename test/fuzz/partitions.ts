import fc from "fast-check";
import { expect, test } from "vitest";
import {
  boundsOf,
  edgePartition,
  normalizePartition,
  partitionAt,
  partitionKinds,
  resolvePartition,
} from "../../src/core/partitions/partition.js";
import { parseStoreKey, storeKeys } from "../../src/core/records/store-keys.js";
import { checkKey } from "../../src/storage/validate.js";
import { UsageError } from "../../src/util/errors.js";
import { mangled, tokenText, unlessRefused, withTimeLimit } from "./kit.js";

const dayMs = 86_400_000;
const two = (number) => String(number).padStart(2, "0");
const zones = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati"];
const dates = new Map(zones.map((timeZone) => [timeZone, new Intl.DateTimeFormat("sv-SE", { timeZone })]));

/** A week belongs to the year of its Thursday. */
function isoWeek(date) {
  let thursday = new Date(date);
  while (thursday.getUTCDay() !== 1) thursday = new Date(thursday.getTime() - dayMs);
  thursday = new Date(thursday.getTime() + 3 * dayMs);
  const year = thursday.getUTCFullYear();
  return `${year}-W${two(Math.floor((thursday - Date.UTC(year)) / dayMs / 7) + 1)}`;
}

/** As a person writes the partition of an instant. */
function spelled(instant, kind, zone) {
  const [date, utc] = [dates.get(zone).format(instant), new Date(instant).toISOString()];
  const times = { minutely: utc.slice(0, 16), hourly: utc.slice(0, 13) };
  return { ...times, daily: date, weekly: isoWeek(date), monthly: date.slice(0, 7) }[kind];
}

const instant = fc.noBias(fc.integer({ min: Date.UTC(1996), max: Date.UTC(2100) }));
const timeKind = fc.constantFrom(...partitionKinds.filter((kind) => kind !== "none"));
const zone = fc.constantFrom(...zones);
const tokens = [
  "2026",
  "0000",
  "9999",
  "0099",
  "02",
  "30",
  "53",
  "24",
  "0",
  "-",
  "W",
  "w",
  "T",
  ":",
  "=",
  "a",
  ".",
  "*",
];
const typed = fc.oneof(
  tokenText([...tokens, "\n", "é"], 7),
  mangled(
    fc.tuple(instant, timeKind, zone).map((parts) => spelled(...parts)),
    tokens,
  ),
);

export function partitions(holds) {
  test("an instant's key is what the calendar says, however it is typed, and its bounds hold the instant", () =>
    holds(400, instant, timeKind, zone, fc.constantFrom("", "=acme-1"), (at, kind, timezone, by) => {
      const [friendly, key] = [spelled(at, kind, timezone), partitionAt(at, kind, timezone)];
      expect(key).toBe(friendly.replace(/[-:]/g, ""));
      for (const text of [friendly, friendly.toLowerCase(), key])
        expect(resolvePartition(text + by, { kind, timezone })).toBe(key + by);
      const { start_ms, end_ms } = boundsOf(key + by, { kind, timezone });
      const areInside = [start_ms - 1, start_ms, end_ms - 1, end_ms].map(
        (ms) => spelled(ms, kind, timezone) === friendly,
      );
      expect(areInside).toEqual([false, true, true, false]);
    }));

  test("a date is taken exactly if the calendar has it", () =>
    holds(500, fc.integer({ min: 1896, max: 2104 }), fc.nat(13), fc.nat(32), (year, month, day) => {
      const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
      const exists = day >= 1 && day <= [0, 31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0][month];
      const key = unlessRefused(UsageError, () => normalizePartition(`${year}-${two(month)}-${two(day)}`));
      expect(key).toBe(exists ? `${year}${two(month)}${two(day)}` : undefined);
    }));

  test("any text is a wrong argument, or a key that a store takes and gives back", () =>
    holds(1500, typed, fc.constantFrom(...partitionKinds), zone, (text, kind, timezone) => {
      const partitioning = { kind, timezone };
      const partition = unlessRefused(UsageError, () => resolvePartition(text, partitioning));
      if (partition === undefined) return;
      const stored = storeKeys.run({ graph: "g", partition });
      checkKey(stored);
      expect([parseStoreKey(stored).partition, resolvePartition(partition, partitioning)]).toEqual([
        partition,
        partition,
      ]);
      for (const side of ["first", "last"]) {
        const edge = unlessRefused(UsageError, () => edgePartition(partition, partitioning, side));
        if (edge !== undefined) expect(edge).toMatch(/^\d{4}[\dTW]+$/);
      }
    }));

  test("megabytes of one token are refused", () => {
    for (const token of ["1", "=", "a=", "2026-"])
      expect(() => withTimeLimit(() => normalizePartition(token.repeat(1e6)))).toThrow(UsageError);
  });
}
