import { formatTime } from "./duration.js";
import { firstInstant } from "./zones.js";

const shape = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:\.\d+)?)?)?(Z|[+-]\d\d:?\d\d)?)?$/;

/** Parses a date and time, in `zone` unless it has an offset. Returns undefined unless it is a time from 1970 on. */
export function parseInstant(text: string, zone: string): number | undefined {
  const [, date, hour = "00", minute = "00", second = "00", offset] = shape.exec(text.toUpperCase()) ?? [];
  const written = `${date}T${hour}:${minute}:${second}`;
  const wall = Date.parse(`${written}Z`);
  const instant = offset ? Date.parse(written + offset.replace(/(\d\d):?(\d\d)/, "$1:$2")) : wall;
  if (Number.isNaN(instant) || formatTime(wall) !== `${written}Z` || written < "1970" || written > "9000")
    return undefined;
  return offset ? instant : firstInstant(wall, zone);
}
