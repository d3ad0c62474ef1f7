import { expect, test } from "vitest";
import { judge } from "../scripts/soak/verdict.mjs";

const levels = {
  heapMb: 30,
  daemonMb: 150,
  launcherMb: 55,
  runnerMb: 80,
  daemonDescriptors: 40,
  launcherDescriptors: 30,
  runnerDescriptors: 25,
  processes: 3,
  storeMb: 4,
  storeRows: 2000,
};
const rates = { ticks: 2, backfills: 20, runs: 80, expired: 60, reads: 250, events: 300 };
const scaled = (figures, by) => Object.fromEntries(Object.entries(figures).map(([name, each]) => [name, each * by]));

/** Half an hour of a healthy daemon, with what `change` gives for each minute. */
const samplesWith = (change = (_minute) => ({})) =>
  Array.from({ length: 180 }, (_, i) => {
    const minute = (i + 1) / 6;
    return { minute, ...levels, ...scaled(rates, minute), errors: 0, ...change(minute) };
  });
const failures = (samples) => judge(samples).flatMap(({ title, holds }) => (holds ? [] : title));

test("growth in the warm-up, a sawtooth and a spike all pass", () => {
  expect(failures(samplesWith((minute) => scaled(levels, Math.min(1, minute / 9))))).toEqual([]);
  expect(failures(samplesWith((minute) => scaled(levels, 1 + (minute % 1))))).toEqual([]);
  expect(failures(samplesWith((minute) => scaled(levels, minute > 29 ? 5 : 1)))).toEqual([]);
});

test.each(Object.keys(levels))("%s fails if it keeps rising, or was not measured", (name) => {
  for (const level of [(minute) => levels[name] * (1 + minute / 10), () => 0, () => undefined])
    expect(failures(samplesWith((minute) => ({ [name]: level(minute) })))).toHaveLength(1);
});

test("a leak of 200 KB a minute fails", () => {
  expect(failures(samplesWith((minute) => ({ heapMb: 30 + 0.2 * minute })))).toEqual(["daemon, live heap in MB"]);
});

test.each(Object.keys(rates))("%s fail if they stop", (name) => {
  expect(failures(samplesWith((minute) => ({ [name]: rates[name] * Math.min(minute, 20) })))).toHaveLength(1);
});

test("an error in the log fails, as do too few samples", () => {
  expect(failures(samplesWith(() => ({ errors: 1 })))).toEqual(["errors logged"]);
  expect(failures(samplesWith().slice(0, 3))).toEqual(["samples"]);
});
