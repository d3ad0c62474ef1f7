// Which days and times a schedule names. test/core/cron-scan.ts covers when those fall in a zone.
import fc from "fast-check";
import { expect, test } from "vitest";
import { CronError, parseCron } from "../../src/core/schedules/cron.js";
import { mangled, unlessRefused, withTimeLimit } from "./kit.js";

const upTo = (min, max) => Array.from({ length: max - min + 1 }, (_, i) => min + i);

/** A field's text, and the values that it stands for. */
function field(min, max, words = []) {
  const value = fc.integer({ min, max });
  const spelling = fc.constantFrom(
    String,
    (n) => `0${n}`,
    (n) => words[n - min] ?? String(n),
  );
  const part = fc
    .tuple(value, value, fc.integer({ min: 1, max: 70 }), spelling, fc.nat(3))
    .map(([a, b, step, spell, form]) => {
      const [low, high] = [Math.min(a, b), Math.max(a, b)];
      return [
        { text: spell(a), has: (n) => n === a },
        { text: `${spell(low)}-${spell(high)}`, has: (n) => n >= low && n <= high },
        { text: `${spell(low)}-${spell(high)}/${step}`, has: (n) => n >= low && n <= high && (n - low) % step === 0 },
        { text: `*/${step}`, has: (n) => (n - min) % step === 0 },
      ][form];
    });
  return fc.oneof(
    fc.constant({ text: "*", values: upTo(min, max) }),
    fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => ({
      text: parts.map(({ text }) => text).join(),
      values: upTo(min, max).filter((n) => parts.some(({ has }) => has(n))),
    })),
  );
}

const fields = fc.tuple(
  field(0, 59),
  field(0, 23),
  field(1, 31),
  field(1, 12, "jan FEB Mar apr may jun JUL aug sep oct nov Dec".split(" ")),
  field(0, 7, "Sun mon TUE wed thu fri Sat".split(" ")),
);
const textOf = (parts) => parts.map(({ text }) => text).join(" ");
const leapYear = upTo(1, 366).map((day) => new Date(Date.UTC(2028, 0, day)));

export function cron(holds) {
  test("a schedule names the times and days that it was written from", () =>
    holds(200, fields, (parts) => {
      const [minute, hour, day, month, weekday] = parts;
      const { minutes, hours, matchesDay } = parseCron(textOf(parts));
      expect([minutes, hours]).toEqual([minute.values, hour.values]);
      const isNamed = (date) => {
        const byDay = day.values.includes(date.getUTCDate());
        const byWeekday = weekday.values.some((value) => value % 7 === date.getUTCDay());
        const takesEither = day.text !== "*" && weekday.text !== "*";
        return month.values.includes(date.getUTCMonth() + 1) && (takesEither ? byDay || byWeekday : byDay && byWeekday);
      };
      expect(leapYear.filter((date) => matchesDay(date) !== isNamed(date))).toEqual([]);
    }));

  const tokens = [..."*/-,#?+LW@09 \t\n", "sun", "9".repeat(400), "__proto__", "٣"];
  test("any text is refused, or names real times", () =>
    holds(1000, mangled(fields.map(textOf), tokens), (text) => {
      const schedule = unlessRefused(CronError, () => parseCron(text));
      if (!schedule) return;
      const { minutes, hours, matchesDay } = schedule;
      expect(minutes).toEqual(upTo(0, 59).filter((minute) => minutes.includes(minute)));
      expect(hours).toEqual(upTo(0, 23).filter((hour) => hours.includes(hour)));
      expect([minutes.length > 0, hours.length > 0, typeof matchesDay(leapYear[59])]).toEqual([true, true, "boolean"]);
    }));

  test("a step beyond any number names the start of its range", () => {
    expect(parseCron(`5-9/${"9".repeat(400)} 0 * * *`).minutes).toEqual([5]);
  });

  test("megabytes of one token are refused", () => {
    for (const token of ["1", "l", "#", "1-", "* "])
      expect(() => withTimeLimit(() => parseCron(`0 0 * * ${token.repeat(1e6)}`))).toThrow(CronError);
  });
}
