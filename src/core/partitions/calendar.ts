// A graph's calendar, which says on which days it has daily partitions, and on which day its weeks start.

export const weekdays = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"] as const;
export type Weekday = (typeof weekdays)[number];

/** Each field is absent where it would say what holds without a calendar. */
export interface Calendar {
  /** The weekdays that have a partition, Monday first. */
  readonly days?: readonly Weekday[] | undefined;
  /** The days that have no partition, by the names that those would have, in order. */
  readonly except?: ReadonlySet<string> | undefined;
  readonly weekStart?: Weekday | undefined;
}

export const weekdayNames: Readonly<Record<Weekday, string>> = {
  mon: "Monday",
  tue: "Tuesday",
  wed: "Wednesday",
  thu: "Thursday",
  fri: "Friday",
  sat: "Saturday",
  sun: "Sunday",
};

export const skipsDays = ({ days, except }: Calendar): boolean => days !== undefined || except !== undefined;

export const withEveryDay = <T extends Calendar>(calendar: T): T => ({
  ...calendar,
  days: undefined,
  except: undefined,
});

/** Returns the weekday of a daily partition, such as `20260915`. */
function weekdayOf(day: string): Weekday {
  const date = new Date(Date.UTC(Number(day.slice(0, 4)), Number(day.slice(4, 6)) - 1, Number(day.slice(6, 8))));
  return weekdays[(date.getUTCDay() + 6) % 7] as Weekday;
}

/** Checks whether the calendar leaves out a period. It leaves out no name that is not a day. */
export function isDayOff({ days, except }: Calendar, time: string): boolean {
  return except?.has(time) === true || (days !== undefined && /^\d{8}$/.test(time) && !days.includes(weekdayOf(time)));
}

/** Says why a day has no partition. */
export function dayOffReason({ days, except }: Calendar, day: string): string {
  return except?.has(day) || !days
    ? 'it is in the graph\'s "except"'
    : `it is a ${weekdayNames[weekdayOf(day)]}, and the graph's "days" are ${formatDays(days)}`;
}

/** Formats weekdays as `days` takes them, such as `mon-wed,fri`. */
export function formatDays(days: readonly Weekday[]): string {
  const marked = weekdays.map((day) => (days.includes(day) ? day : "")).join();
  const runs = marked.match(/\w+(,\w+)*/g) ?? [];
  return runs.map((run) => run.replace(/,.*,/, "-")).join();
}

/** Checks whether `now` has a day before `today` that `before` left out. */
export function addsPastDays(before: Calendar, now: Calendar, today: string): boolean {
  const isAdded = (day: Weekday): boolean => before.days?.includes(day) === false;
  return (
    (now.days ?? weekdays).some(isAdded) || [...(before.except ?? [])].some((day) => day < today && !isDayOff(now, day))
  );
}

export const haveSameDays = (a: Calendar, b: Calendar): boolean =>
  a.days?.join() === b.days?.join() && [...(a.except ?? [])].join() === [...(b.except ?? [])].join();
