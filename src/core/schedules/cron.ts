// Parses five-field cron expressions, in exactly swale's dialect.
import { UserError } from "../../util/errors.js";
import { plural, quote } from "../../util/text.js";

export class CronError extends UserError {}

/** A day. `weekday` is 0 for Sunday. */
interface Day {
  readonly day: number;
  readonly weekday: number;
  readonly daysInMonth: number;
}

type DayTest = (day: Day) => boolean;

export interface Cron {
  readonly text: string;
  readonly minutes: readonly number[];
  readonly hours: readonly number[];
  /** Checks whether the expression matches the UTC calendar day of `date`. */
  matchesDay(date: Date): boolean;
}

interface Field {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  readonly words: readonly string[];
}

const minute: Field = { name: "minute", min: 0, max: 59, words: [] };
const hour: Field = { name: "hour", min: 0, max: 23, words: [] };
const dayOfMonth: Field = { name: "day", min: 1, max: 31, words: [] };
const month: Field = {
  name: "month",
  min: 1,
  max: 12,
  words: "jan feb mar apr may jun jul aug sep oct nov dec".split(" "),
};
const weekday: Field = { name: "weekday", min: 0, max: 7, words: "sun mon tue wed thu fri sat".split(" ") };

const nicknames = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);

function parseValue(text: string, field: Field): number {
  if (field.words.includes(text)) return field.words.indexOf(text) + field.min;
  if (/^\d+$/.test(text) && Number(text) >= field.min && Number(text) <= field.max) return Number(text);
  const names = field.words.length > 0 ? `, or ${field.words[0]} to ${field.words.at(-1)}` : "";
  throw new CronError(`the ${field.name} ${quote(text)} is not ${field.min} to ${field.max}${names}`);
}

function parseRange(text: string, field: Field): number[] {
  const [, span, from = "", to, stepText] = /^(\*|([^-/]+)(?:-([^-/]+))?)(?:\/(\d+))?$/.exec(text) ?? [];
  if (span === undefined) throw new CronError(`${quote(text)} is not a ${field.name}, a range or a step`);
  const first = span === "*" ? field.min : parseValue(from, field);
  let last = span === "*" ? field.max : parseValue(to ?? from, field);
  if (field === weekday && last === 0 && first > 0) last = 7;
  if (last < first) throw new CronError(`the range ${quote(text)} ends before it starts; write it as two ranges`);
  if (stepText !== undefined && span !== "*" && to === undefined) {
    throw new CronError(`the step ${quote(text)} needs a range, as in "${first}-${field.max}/${stepText}"`);
  }
  const step = Math.min(Number(stepText ?? 1), field.max + 1);
  if (step === 0) throw new CronError(`the step in ${quote(text)} is 0`);
  return Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, i) => first + i * step);
}

function parseList(text: string, field: Field): number[] {
  return [...new Set(text.split(",").flatMap((part) => parseRange(part, field)))].sort((a, b) => a - b);
}

/** Returns the workday (Monday to Friday) that is nearest to the day `target`, within its month. */
function nearestWorkday(target: number, { day, weekday, daysInMonth }: Day): number | undefined {
  if (target > daysInMonth) return undefined;
  const targetWeekday = (((weekday + target - day) % 7) + 7) % 7;
  if (targetWeekday === 6) return target === 1 ? 3 : target - 1;
  if (targetWeekday === 0) return target === daysInMonth ? target - 2 : target + 1;
  return target;
}

function parseDayPart(text: string): DayTest {
  if (text === "l") return (on) => on.day === on.daysInMonth;
  if (text === "lw") return (on) => on.day === nearestWorkday(on.daysInMonth, on);
  if (/^\d+w$/.test(text)) {
    const target = parseValue(text.slice(0, -1), dayOfMonth);
    return (on) => on.day === nearestWorkday(target, on);
  }
  const days = parseRange(text, dayOfMonth);
  return (on) => days.includes(on.day);
}

function parseWeekdayPart(text: string): DayTest {
  const [, span = text, nth] = /^(.+?)(#[1-5]|#?l)$/.exec(text) ?? [];
  if (span.includes("#")) throw new CronError(`in ${quote(text)}, what follows # is 1 to 5, or L for the last`);
  const weekdays = parseRange(span, weekday).map((value) => value % 7);
  return (on) => {
    if (!weekdays.includes(on.weekday)) return false;
    if (nth === undefined) return true;
    return nth.endsWith("l") ? on.day + 7 > on.daysInMonth : Math.ceil(on.day / 7) === Number(nth[1]);
  };
}

/** Parses a day or weekday field. Returns undefined if the field restricts nothing. */
function parseDays(text: string, parsePart: (part: string) => DayTest): DayTest | undefined {
  if (text === "*" || text === "?") return undefined;
  const tests = text.split(",").map(parsePart);
  return (on) => tests.some((test) => test(on));
}

export function parseCron(text: string): Cron {
  const lower = text.trim().toLowerCase();
  if (lower.startsWith("@") && !nicknames.has(lower)) {
    throw new CronError(`${quote(text)} is not one of ${[...nicknames.keys()].join(", ")}`);
  }
  const fields = (nicknames.get(lower) ?? lower).split(/\s+/).filter(Boolean);
  if (fields.length !== 5) {
    throw new CronError(`it has ${plural(fields.length, "field")}, not the five of "minute hour day month weekday"`);
  }
  const [minutes, hours, days, monthList, weekdays] = fields as [string, string, string, string, string];
  const times = { minutes: parseList(minutes, minute), hours: parseList(hours, hour) };
  const byDay = parseDays(days, parseDayPart);
  const months = parseList(monthList, month);
  const needsBoth = weekdays.startsWith("+");
  const byWeekday = parseDays(weekdays.slice(needsBoth ? 1 : 0), parseWeekdayPart);
  return {
    text,
    ...times,
    matchesDay(date) {
      if (!months.includes(date.getUTCMonth() + 1)) return false;
      const lastOfMonth = new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1, 0));
      const on = { day: date.getUTCDate(), weekday: date.getUTCDay(), daysInMonth: lastOfMonth.getUTCDate() };
      if (byDay && byWeekday && !needsBoth) return byDay(on) || byWeekday(on);
      return (byDay?.(on) ?? true) && (byWeekday?.(on) ?? true);
    },
  };
}
