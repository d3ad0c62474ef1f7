// A tick also finalizes the graph's provisional runs whose partitions have ended. That covers a trial run of the open
// partition, the last data of a `current` schedule, and a provisional run whose own tick was missed.

import { timeOf } from "../../core/partitions/partition-keys.js";
import { sleep } from "../../core/platform.js";
import type { RunName } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { finalRerunTime } from "../../core/runs/provisional.js";
import { noSync } from "../../storage/records/records.js";
import { plural } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { JobContext } from "../job-context.js";
import { graphRecord } from "../publishing/published.js";
import type { RunRequest } from "../runs/submit.js";
import { finalizeProvisionalRun } from "./provisional.js";

/** The runs of a batch share their commits, and other work gets a turn between batches. */
const runsAtOnce = 64;

/** Returns the partitions of the provisional runs that had ended by `byMs`, grouped by time, oldest first. */
export async function endedProvisionalRuns(
  { records }: JobContext,
  graph: string,
  byMs: number,
): Promise<Map<string, string[]>> {
  const byTime = new Map<string, string[]>();
  for await (const page of records.provisional.scan(keyPatterns.provisional(graph))) {
    for (const partition of page.flatMap(({ key, value }) => (value.end_ms <= byMs ? lastKeyPart(key) : []))) {
      const partitions = byTime.get(timeOf(partition)) ?? [];
      byTime.set(timeOf(partition), partitions);
      partitions.push(partition);
    }
  }
  return byTime;
}

/** Finalizes the provisional runs of one time, and returns those that changed. Stops early if leadership ends. */
export async function finalizeProvisionalRuns(
  context: JobContext,
  definition: RunRequest["definition"],
  partitions: readonly string[],
  atMs: number,
): Promise<RunName[]> {
  const { records, platform, signal, log } = context;
  const { name: graph, keying } = definition.graph;
  const published = (await graphRecord(context, graph))?.value;
  const finalize = async (partition: string): Promise<RunName[]> => {
    const name = { graph, partition };
    const run = (await records.runs.get(storeKeys.run(name)))?.value;
    const isChanged =
      run &&
      finalRerunTime(published, definition.graph, run) !== undefined &&
      (await finalizeProvisionalRun(context, { definition, partition }, run, {
        atMs,
        requester: { kind: "firing", by: "schedule" },
      }));
    await records.provisional.delete(storeKeys.provisional(name), noSync);
    return isChanged ? [name] : [];
  };
  const names: RunName[] = [];
  for (let at = 0; at < partitions.length; at += runsAtOnce) {
    if (at > 0) await sleep(platform.clock, 0);
    if (at > 0 && signal.aborted) break;
    names.push(...(await Promise.all(partitions.slice(at, at + runsAtOnce).map(finalize))).flat());
  }
  if (!names[0]) return names;
  const [name, at] = [{ graph, partition: timeOf(names[0].partition) }, formatTime(atMs)];
  const label = keying ? `${runLabel(name)} for ${plural(names.length, "key")}` : runLabel(name);
  log("info", "finalizing", `making ${label} again at ${at}, now that it has ended`, { ...name, at });
  return names;
}
