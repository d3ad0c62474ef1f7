// Reads one day's CSV file of the feed.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PermanentError } from "freshet";

export interface SeismicEvent {
  readonly mag: number;
  readonly depthKm: number;
  readonly net: string;
  readonly type: string;
  readonly place: string;
}

/** The columns are id, time, mag, depth_km, net, type, status and place. Only the last may hold a comma. */
function parseEvent(line: string): SeismicEvent {
  const [, , mag, depth, net, type, , ...place] = line.split(",");
  if (!net || !type) throw new PermanentError(`this line is no event: ${line}`);
  return { mag: Number(mag), depthKm: Number(depth), net, type, place: place.join(",").replace(/^"|"$/g, "") };
}

/** Returns a day's events, or undefined if its file has not landed. */
export function readFeed(folder: string, date: string): SeismicEvent[] | undefined {
  const file = join(folder, `${date.replaceAll("-", "")}.csv`);
  return existsSync(file) ? readFileSync(file, "utf8").trimEnd().split("\n").slice(1).map(parseEvent) : undefined;
}
