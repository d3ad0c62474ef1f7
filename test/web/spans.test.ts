import { expect, test } from "vitest";
import { localReason } from "../../web/src/reasons.js";
import { barOf, scaleOf } from "../../web/src/views/run/spans.js";

const spansOf = (node) => barOf(node, 100).spans.map(({ kind, from, to }) => `${kind} ${from}-${to}`);
const first = { first_started_at_ms: 10, retried: [{ started_at_ms: 10, terminated_at_ms: 20 }] };

test("a bar distinguishes attempts from waits, and says where it cannot", () => {
  const second = { ...first, attempts: 2, started_at_ms: 50, terminated_at_ms: 60, duration_ms: 10 };
  expect(spansOf(second)).toEqual(["earlier 10-20", "wait 20-50", "attempt 50-60"]);
  expect(spansOf({ ...second, retried: undefined })).toEqual(["mixed 10-50", "attempt 50-60"]);
  const resting = { ...first, attempts: 1, started_at_ms: 10, instance: "scheduled", error: "exit status 75" };
  expect([spansOf(resting), barOf(resting, 100).tookMs]).toEqual([["earlier 10-20", "wait 20-100"], undefined]);
  expect(spansOf({ attempts: 1, started_at_ms: 10, instance: "scheduled" })).toEqual(["wait 10-100"]);
});

test("a day between two reruns takes little of the width", () => {
  const day = 86_400_000;
  const { folds, lengthMs, placeOf } = scaleOf([
    { from: day, to: day + 1000 },
    { from: 0, to: 400 },
    { from: 500, to: 1000 },
  ]);
  expect([folds, lengthMs]).toEqual([[{ from: 1000, to: day }], 2000]);
  expect([0, 1000, day, day + 1000].map((time) => Math.round(100 * placeOf(time)))).toEqual([0, 48, 52, 100]);
});

test("only the server's own times in a reason become local", () => {
  const time = "2026-12-28T00:00:00Z";
  const kept = (reason) => localReason(reason.replaceAll("T?", time)).split(time).length - 1;
  expect(kept("failed at T?, after 1 attempt: none at T? (until T?)")).toBe(2);
  expect(kept("waits for file:///in/T?.csv (next check T?)")).toBe(1);
  expect(kept("waits for attempt 2 at T?, after: nothing since T?")).toBe(1);
  expect(kept("was skipped at T?: closed until T?")).toBe(1);
});
