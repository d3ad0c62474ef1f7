// Applies the manual's rule for ticks to every minute of a few days. It shares no code with freshet: a random schedule
// is generated both as text and as a predicate, and local times are read from Intl.
import { expect } from "vitest";
import { parseCron } from "../../src/core/schedules/cron.js";
import { occurrencesAfter } from "../../src/core/schedules/occurrences.js";
import { seededRng } from "../support/rng.js";

const [minute, day] = [60_000, 86_400_000];

/** Changes at midnight, of half an hour, of two hours, backwards in summer, and of a whole day. */
const oddZones = (
  "America/New_York Europe/Berlin America/Sao_Paulo America/Havana America/Santiago America/St_Johns America/Nuuk " +
  "Australia/Lord_Howe Pacific/Chatham Pacific/Apia Antarctica/Troll Africa/Casablanca Asia/Tehran Asia/Beirut Europe/Dublin"
).split(" ");

function clockOf(timeZone) {
  const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
  return (instant) => Date.parse(`${format.format(instant).replace(" ", "T")}Z`);
}

function drawField(rng, min, max, likely) {
  const any = () => (rng.chance(0.6) ? rng.pick(likely) : rng.between(min, max));
  const [low, high] = [any(), any()].sort((a, b) => a - b);
  const step = rng.between(2, 7);
  return rng.pick([
    ["*", () => true],
    [`${low}`, (value) => value === low],
    [`${high}`, (value) => value === high],
    [`${low},${high}`, (value) => value === low || value === high],
    [`${low}-${high}`, (value) => value >= low && value <= high],
    [`*/${step}`, (value) => (value - min) % step === 0],
    [`${low}-${high}/${step}`, (value) => value >= low && value <= high && (value - low) % step === 0],
  ]);
}

function drawDays(rng, near) {
  const later = (date, days) => new Date(date.getTime() + days * day);
  const isSameMonth = (date, days) => later(date, days).getUTCMonth() === date.getUTCMonth();
  const isWorkday = (date) => date.getUTCDay() % 6 !== 0;
  /** No other workday of the month is nearer to one that `isTarget`. */
  const isNearestWorkday = (date, isTarget) => {
    const month = Array.from({ length: 61 }, (_, i) => i - 30).filter((days) => isSameMonth(date, days));
    const target = month.find((days) => isTarget(later(date, days)));
    const workdays = month.filter((days) => isWorkday(later(date, days)));
    return target !== undefined && workdays.sort((a, b) => Math.abs(a - target) - Math.abs(b - target))[0] === 0;
  };
  const [dayText, isDay] = drawField(rng, 1, 31, [near.getUTCDate()]);
  const [weekText, isWeekday] = drawField(rng, 0, 6, [near.getUTCDay(), 0, 6]);
  const [date, weekday, nth] = [near.getUTCDate(), near.getUTCDay(), rng.between(1, 5)];
  const ofMonth = rng.pick([
    ...Array(5).fill(["*"]),
    ["?"],
    [dayText, dayText === "*" ? undefined : (on) => isDay(on.getUTCDate())],
    ["L", (on) => !isSameMonth(on, 1)],
    ["LW", (on) => isNearestWorkday(on, (each) => !isSameMonth(each, 1))],
    [`${date}W`, (on) => isNearestWorkday(on, (each) => each.getUTCDate() === date)],
  ]);
  const ofWeek = rng.pick([
    ...Array(5).fill(["*"]),
    [weekText, weekText === "*" ? undefined : (on) => isWeekday(on.getUTCDay())],
    ["fri-SUN", (on) => [5, 6, 0].includes(on.getUTCDay())],
    [`${weekday}L`, (on) => on.getUTCDay() === weekday && !isSameMonth(on, 7)],
    [
      `${weekday}#${nth}`,
      (on) => on.getUTCDay() === weekday && isSameMonth(on, 7 - 7 * nth) && !isSameMonth(on, -7 * nth),
    ],
  ]);
  const needsBoth = ofWeek[1] && rng.chance(0.3);
  const tests = [ofMonth[1], ofWeek[1]].filter(Boolean);
  const matches = (on) => (tests.length === 2 && !needsBoth ? tests.some((is) => is(on)) : tests.every((is) => is(on)));
  return [`${ofMonth[0]} * ${needsBoth ? "+" : ""}${ofWeek[0]}`, matches];
}

function drawSchedule(rng, near) {
  const [minutes, isMinute] = drawField(rng, 0, 59, [0, 30, 1, 45]);
  const [hours, isHour] = drawField(rng, 0, 23, [0, 1, 2, 3, 23]);
  const [days, isDay] = drawDays(rng, near);
  return {
    text: `${minutes} ${hours} ${days}`,
    followsElapsedTime: Array.from({ length: 24 }, (_, hour) => hour).every(isHour),
    names(wall) {
      const on = new Date(wall);
      return isMinute(on.getUTCMinutes()) && isHour(on.getUTCHours()) && isDay(on);
    },
  };
}

/** A fixed time fires when the clocks first reach or pass it. */
function scan({ followsElapsedTime, names }, readings) {
  const fired = [];
  let reached = readings[0].wall - minute;
  for (const { instant, wall } of readings) {
    let fires = followsElapsedTime && names(wall);
    for (; reached < wall; reached += minute) fires ||= !followsElapsedTime && names(reached + minute);
    if (fires) fired.push(instant);
  }
  return fired;
}

/** Each round takes a zone and a year, and several schedules over the days around one of its changes. */
export function checkAgainstScan(seed, rounds) {
  const rng = seededRng(seed);
  const seen = { changes: 0, ticks: 0 };
  for (let round = 0; round < rounds; round++) {
    const zone = rng.pick(rng.chance(0.75) ? oddZones : Intl.supportedValuesOf("timeZone"));
    const read = clockOf(zone);
    const year = zone === "Pacific/Apia" && rng.chance(0.5) ? 2011 : rng.between(1980, 2045);
    const everyDay = Array.from({ length: 366 }, (_, i) => Date.UTC(year, 0, i + 1));
    const changes = everyDay.filter((at) => read(at + day) - read(at) !== day);
    const middle = rng.pick(changes.length > 0 ? changes : everyDay);
    seen.changes += Math.sign(changes.length);
    const [from, to] = [middle - day, middle + 2 * day];
    const readings = [];
    for (let instant = from - day; instant <= to; instant += minute) readings.push({ instant, wall: read(instant) });

    for (let i = 0; i < 8; i++) {
      const schedule = drawSchedule(rng, new Date(middle));
      const found = [];
      for (const { atMs } of occurrencesAfter(parseCron(schedule.text), zone, from)) {
        if (atMs > to) break;
        found.push(atMs);
      }
      const expected = scan(schedule, readings).filter((instant) => instant > from);
      expect(found, `${schedule.text} in ${zone} from ${new Date(from).toISOString()}`).toEqual(expected);
      seen.ticks += found.length;
    }
  }
  return seen;
}
