// A tick also finalizes the graph's provisional runs whose partitions have ended. That covers a trial run of the open
// partition, the last data of a `current` schedule, and a provisional run whose own tick was missed.

import type { RunRequest } from "../control/prepare-run.js";
import { remakeEarlyRun } from "../control/provisional.js";
import { graphRecord } from "../control/published.js";
import { formatTime } from "../model/duration.js";
import { timeOf } from "../model/keyed.js";
import { keys, lastName, patterns, runLabel } from "../model/keys.js";
import { remakeTimeOf } from "../model/provisional.js";
import type { RunName } from "../model/records.js";
import { plural } from "../model/text.js";
import { sleep } from "../model/world.js";
import { ordered } from "../records/records.js";
import type { Context } from "./context.js";

/** The runs of a batch share their commits, and other work gets a turn between batches. */
const runsAtOnce = 64;

/** Returns the partitions of the provisional runs that had ended by `byMs`, grouped by time, oldest first. */
export async function endedEarlyRuns(
  { records }: Context,
  graph: string,
  byMs: number,
): Promise<Map<string, string[]>> {
  const byTime = new Map<string, string[]>();
  for await (const page of records.provisional.scan(patterns.provisional(graph))) {
    for (const partition of page.flatMap(({ key, value }) => (value.end_ms <= byMs ? lastName(key) : []))) {
      const partitions = byTime.get(timeOf(partition)) ?? [];
      byTime.set(timeOf(partition), partitions);
      partitions.push(partition);
    }
  }
  return byTime;
}

/** Finalizes the provisional runs of one time, and returns those that changed. Stops early if leadership ends. */
export async function remakeEarlyRuns(
  context: Context,
  definition: RunRequest["definition"],
  partitions: readonly string[],
  atMs: number,
): Promise<RunName[]> {
  const { records, world, signal, log } = context;
  const { name: graph, keying } = definition.graph;
  const published = (await graphRecord(context, graph))?.value;
  const remake = async (partition: string): Promise<RunName[]> => {
    const name = { graph, partition };
    const run = (await records.runs.get(keys.run(name)))?.value;
    const isRemade =
      run &&
      remakeTimeOf(published, definition.graph, run) !== undefined &&
      (await remakeEarlyRun(context, { definition, partition }, run, {
        atMs,
        asker: { kind: "firing", by: "schedule" },
      }));
    await records.provisional.delete(keys.provisional(name), ordered);
    return isRemade ? [name] : [];
  };
  const names: RunName[] = [];
  for (let at = 0; at < partitions.length; at += runsAtOnce) {
    if (at > 0) await sleep(world.clock, 0);
    if (at > 0 && signal.aborted) break;
    names.push(...(await Promise.all(partitions.slice(at, at + runsAtOnce).map(remake))).flat());
  }
  if (!names[0]) return names;
  const [name, at] = [{ graph, partition: timeOf(names[0].partition) }, formatTime(atMs)];
  const label = keying ? `${runLabel(name)} for ${plural(names.length, "key")}` : runLabel(name);
  log("info", "finalizing", `making ${label} again at ${at}, now that it has ended`, { ...name, at });
  return names;
}
