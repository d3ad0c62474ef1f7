// Decides whether an asset is late. Reports, metrics and alerts all use this rule.

import type { Graph, Node } from "../../core/graph/graph.js";
import { ageFromMs, dueAtMs, lateAfterMs } from "../../core/schedules/due-times.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import type { AppContext } from "../context.js";
import type { KeyData, NewestData } from "./newest-data.js";

export interface Freshness {
  /** The time from which the asset's age counts. */
  readonly fromMs: number;
  /** The time after which the asset is late. */
  readonly untilMs: number;
  /** The asset's state, or undefined while some data has never been materialized and is not late yet. */
  readonly state: "fresh" | "late" | undefined;
  /** The partition key that is, or will be, late first. */
  readonly worstKey: string | undefined;
}

/** Returns an asset's freshness, or undefined if it has no `fresh_within` or no data is expected yet. */
export async function freshnessOf(
  app: AppContext,
  graph: Graph,
  { freshWithinMs }: Node,
  { newest, perKey, listed }: NewestData,
): Promise<Freshness | undefined> {
  if (freshWithinMs === undefined) return undefined;
  const { records, platform } = app;
  const lacksData = perKey.some(({ data }) => !data);
  const publishedMs = (lacksData ? (await app.records.getGraph(graph.name))?.adopted_at_ms : undefined) ?? Infinity;
  const ageFrom = async ({ data, firstTried, noneSince }: KeyData): Promise<number> => {
    if (data) return ageFromMs(graph, data.partition, data.madeAtMs);
    const run = firstTried && (await records.getRun({ graph: graph.name, partition: firstTried }));
    // The list of keys is rebuilt every day, so its time counts only until the key has a run.
    const expectedMs = run ? run.requested_at_ms : (listed?.atMs ?? publishedMs);
    return Math.min(
      expectedMs,
      newest.length === 0 ? publishedMs : Infinity,
      noneSince === undefined ? Infinity : dueAtMs(graph, noneSince),
    );
  };
  const ages = await mapConcurrently(perKey, ageFrom);
  const fromMs = ages.reduce((earliest, each) => Math.min(earliest, each), Infinity);
  if (fromMs === Infinity) return undefined;
  const untilMs = lateAfterMs(graph, fromMs, freshWithinMs);
  const isWhole = newest.length > 0 && perKey.every(({ data, isNew }) => data || isNew);
  return {
    fromMs,
    untilMs,
    state: platform.clock.now() > untilMs ? "late" : isWhole ? "fresh" : undefined,
    worstKey: perKey[ages.indexOf(fromMs)]?.key,
  };
}
