// Decides whether an asset is late. Reports, metrics and alerts all use this rule.

import { inBatches } from "../model/batched-reads.js";
import { ageFromMs, dueAtMs } from "../model/freshness.js";
import type { Graph, Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Control } from "./control.js";
import type { NewestData, Reach } from "./newest-data.js";
import { graphRecord } from "./published.js";

export interface Freshness {
  /** The time after which the asset is late. */
  readonly untilMs: number;
  /** Undefined while some data has never been materialized and is not late yet. */
  readonly state: "fresh" | "late" | undefined;
  /** The partition key that is, or will be, late first. */
  readonly worstKey: string | undefined;
}

/** Returns an asset's freshness, or undefined if it has no `fresh_within` or no data is expected yet. */
export async function freshnessOf(
  control: Control,
  graph: Graph,
  { freshWithinMs }: Node,
  { newest, reaches, listed }: NewestData,
): Promise<Freshness | undefined> {
  if (freshWithinMs === undefined) return undefined;
  const { records, world } = control;
  const lacksData = reaches.some(({ data }) => !data);
  const publishedMs =
    (lacksData ? (await graphRecord(control, graph.name))?.value.adopted_at_ms : undefined) ?? Infinity;
  const ageFrom = async ({ data, firstTried, noneSince }: Reach): Promise<number> => {
    if (data) return ageFromMs(graph, data.partition, data.madeAtMs);
    const run = firstTried && (await records.runs.get(keys.run({ graph: graph.name, partition: firstTried })));
    // The list of keys is rebuilt every day, so its time counts only until the key has a run.
    const expectedMs = run ? run.value.requested_at_ms : (listed?.atMs ?? publishedMs);
    return Math.min(
      expectedMs,
      newest.length === 0 ? publishedMs : Infinity,
      noneSince === undefined ? Infinity : dueAtMs(graph, noneSince),
    );
  };
  const ages = await inBatches(reaches, ageFrom);
  const fromMs = ages.reduce((earliest, each) => Math.min(earliest, each), Infinity);
  if (fromMs === Infinity) return undefined;
  const untilMs = fromMs + freshWithinMs;
  const isWhole = newest.length > 0 && reaches.every(({ data, isNew }) => data || isNew);
  return {
    untilMs,
    state: world.clock.now() > untilMs ? "late" : isWhole ? "fresh" : undefined,
    worstKey: reaches[ages.indexOf(fromMs)]?.key,
  };
}
