// The one way to the migration's code for judging results. A migration cannot see a graph's files, so it may leave a
// record for the graph, with which the older results' fingerprints are completed as they are read.

import type { Graph } from "../core/graph/graph.js";
import { isDbtCall } from "../core/graph/operators.js";
import type { Platform } from "../core/platform.js";
import { storeKeys } from "../core/records/store-keys.js";
import type { Completer } from "../migration/staleness/completer.js";
import type { Records } from "../storage/records/records.js";

export type { Completer };

export const hasBaseline = async ({ baselines }: Records, graph: string): Promise<boolean> =>
  (await baselines.get(storeKeys.baseline(graph))) !== undefined;

/** Returns what completes a graph's results, or undefined if they are complete as they are stored. */
export async function completerOf(
  { records, platform }: { readonly records: Records; readonly platform: Platform },
  graph: Graph,
): Promise<Completer | undefined> {
  // The file of a dbt graph is generated, so it may be of an earlier release even in a new store.
  if (!(await hasBaseline(records, graph.name)) && !graph.nodes.some(({ params }) => isDbtCall(params)))
    return undefined;
  const { Completer } = await import("../migration/staleness/completer.js");
  return new Completer({ records, platform }, graph);
}
