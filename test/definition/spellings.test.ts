// Values as people type them. Each means what the usual spelling does, or gets an error that says how to write it.
import { expect, test } from "vitest";
import { parseStored } from "../../src/definition/load/stored.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";

async function header(line) {
  const kind = line.startsWith("partition") ? "" : 'partition = "daily"';
  const text = `[graph]\nname = "g"\n${line}\n${kind}\n[[node]]\nname = "a"\noperator = "shell"\nparams.command = "true"`;
  const { partitioning, start, catchupMs, schedule } = (await parseDefinition("graph.toml", Buffer.from(text))).graph;
  return { kind: partitioning.kind, start, catchupMs, hours: schedule?.hours };
}

test.each([
  ['partition = "Daily"', { kind: "daily" }],
  ["start = 2028-02-29 # not 2026-02-29", { start: "20280229" }],
  ['partition = "HOURLY"', { kind: "hourly" }],
  ...["1h30m", "1h 30m", "1.5h", "90m"].map((text) => [`catchup = "${text}"`, { catchupMs: 5_400_000 }]),
  ...['"2026-03-01"', "2026-03-01", "20260301", '"2026-03"', '"2026-03-01T06"'].map((text) => [
    `start = ${text}`,
    { start: "20260301" },
  ]),
  ...["@Daily", " 0  0 * * * ", "00\\t00 * * *", "0\u00a00 * * *"].map((text) => [
    `schedule = "${text}"`,
    { hours: [0] },
  ]),
])("%s is read", async (line, expected) => expect(await header(line)).toMatchObject(expected));

const dates = [
  "01/03/2026",
  "1.3.2026",
  "2026/03/01",
  "2026-3-1",
  "1 March 2026",
  "1Mar2026",
  "01032026",
  "2026–03–01",
];

test.each([
  ['partition = "day"', /"day".*one of none, minutely, hourly, daily/],
  ['partition = "daily "', /did you mean "daily"/],
  ...['"1H"', '"1 hour"', '"1:30"', '"1,5h"', '"PT1H"', "90"].map((text) => [
    `catchup = ${text}`,
    /a duration.*"1h30m"/,
  ]),
  ...[...dates, "2026-02-30"].map((text) => [`start = "${text}"`, /a date or a partition.*"2026-01-01"/]),
  ...["2026-02-29", "2026-02-30", "2026-04-31"].map((text) => [`start = ${text}`, /a day that exists/]),
  ["start = 2026-03-01T00:00:00+01:00", /"2026-01-01"/],
  ['schedule = "daily"', /not cron.*every day at 02:30/],
  ['schedule = "0 6 * * Monday"', /"monday" is not 0 to 7, or sun to sat/],
  ['timezone = "UTC+1"', /not a time zone/],
])("%s is refused at its line", async (line, message) => {
  const [fault] = (await header(line).catch((error) => error)).faults ?? [];
  expect([fault?.line, `${fault?.message}; ${fault?.hint}`]).toEqual([3, expect.stringMatching(message)]);
});

test("a definition that was stored with a day that does not exist still loads", async () => {
  const text =
    'graph = { name = "g", partition = "daily", start = 2026-02-30 }\nnode = [{ name = "a", operator = "shell", params.command = "" }]';
  expect((await parseStored("g", Buffer.from(text))).graph.start).toBe("20260302");
});
