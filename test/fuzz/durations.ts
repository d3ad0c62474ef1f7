import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "../../src/util/time/duration.js";
import { tokenText, withTimeLimit } from "./kit.js";

const second = 1000;
const units = { ms: 1, s: second, m: 60 * second, h: 3600 * second, d: 86_400 * second, w: 7 * 86_400 * second };
const term = fc.record({
  whole: fc.nat(999),
  thousandths: fc.option(fc.nat(999)),
  unit: fc.constantFrom(...Object.keys(units)),
});

export function durations(holds) {
  test("a duration is the sum of its terms", () =>
    holds(500, fc.array(term, { minLength: 1, maxLength: 5 }), fc.constantFrom("", " "), (terms, gap) => {
      const written = terms.map(({ whole, thousandths, unit }) => {
        return `${whole}${thousandths === null ? "" : `.${String(thousandths).padStart(3, "0")}`}${unit}`;
      });
      const lengths = terms.map(({ whole, thousandths, unit }) => ((whole * 1000 + thousandths) * units[unit]) / 1000);
      expect(parseDuration(written.join(gap))).toBe(lengths.reduce((sum, ms) => sum + Math.floor(ms), 0));
    }));

  test("what is shown reads back, to within its smaller unit", () =>
    holds(500, fc.oneof(...[2e3, 1e5, 1e7, 1e9].map((most) => fc.nat(most))), (ms) => {
      const step = ms < second ? 1 : ms < units.m ? 100 : ms < units.h ? second : ms < units.d ? units.m : units.h;
      expect(Math.abs(parseDuration(formatDuration(ms)) - ms)).toBeLessThan(step);
    }));

  test("any text is refused, or is a wait that ends on a valid date", () =>
    holds(2000, tokenText(["1", "0", "999999", ".", "ms", "s", "m", "w", "M", " ", "-", "e", "\n", "٣"], 5), (text) => {
      const ms = parseDuration(text);
      if (ms === undefined) return;
      expect(text).not.toMatch(/[^0-9.msw ]|^\D|\d$/);
      expect([Number.isSafeInteger(ms), ms >= 0, new Date(Date.UTC(2100) + ms).getTime() > 0]).not.toContain(false);
    }));

  test("a long near miss is refused", () => {
    for (const text of [`${"1ms".repeat(66)}!`, "1".repeat(4e6), `${"1s ".repeat(1e6)}!`])
      expect(withTimeLimit(() => parseDuration(text))).toBeUndefined();
  });
}
