// Finds cron expressions that match different days in cron and in swale. If both day fields are restricted, swale needs
// either to match. So does cron, unless one of the fields starts with `*`: then it needs both.

import { quote } from "../../util/text.js";
import { matchSameDays } from "./coverage.js";
import { type Cron, parseCron } from "./cron.js";

interface Ambiguity {
  readonly problem: string;
  readonly hint: string;
}

export const cronFields = (text: string): string[] => text.trim().toLowerCase().split(/\s+/);

const areEquivalent = (a: string, b: string): boolean => matchSameDays(parseCron(a), parseCron(b));

function plainWeekdays(field: string): string {
  if (!field.includes("*")) return field;
  const cron = parseCron(`0 0 * * ${field}`);
  // 4 January 1970 was a Sunday.
  return [0, 1, 2, 3, 4, 5, 6].filter((weekday) => cron.matchesDay(new Date(Date.UTC(1970, 0, 4 + weekday)))).join(",");
}

export function cronAmbiguity(cron: Cron): Ambiguity | undefined {
  const [minute, hour, day = "*", month, weekday = "*"] = cronFields(cron.text);
  const fields = [day, weekday];
  // Classic cron has no `?`, `+`, `L`, `W` or `#`, so an expression with those has only one meaning.
  const isCron = (field: string): boolean => /^[\d*,/-]*$/.test(field.replace(/sun|mon|tue|wed|thu|fri|sat/g, ""));
  if (fields.includes("*") || !fields.some((field) => field.startsWith("*")) || !fields.every(isCron)) return undefined;
  const line = (days: string, weekdays: string): string => [minute, hour, days, month, weekdays].join(" ");
  const [days, weekdays] = [day.replaceAll("*", "1-31"), plainWeekdays(weekday)];
  const [both, either] = [line(days, `+${weekdays}`), line(days, weekdays)];
  if (areEquivalent(both, either)) return undefined;
  const shortest = (text: string): string =>
    [line("*", "*"), line("*", weekdays), line(days, "*")].find((each) => areEquivalent(each, text)) ?? text;
  return {
    problem: `${quote(cron.text)} runs on different days in cron and in swale`,
    hint:
      `write "${shortest(both)}" for the days that match both day fields, as in cron, ` +
      `or "${shortest(either)}" for those that match either, as in swale`,
  };
}
