import type { Graph } from "../../core/graph/graph.js";
import { BadKeysError, currentKeys } from "../../engine/sources/partition-keys.js";
import { keysRefused } from "../alerts/notices.js";
import { findAlertingGraph, queueAlert } from "../alerts/queue.js";
import type { JobContext } from "../job-context.js";

/**
 * Returns a graph's current partition keys, and sends an alert if the list has a bad item. Such a list stops the runs
 * of all keys, and no run fails to report it.
 * @throws NoKeysError
 */
export async function currentKeysOrAlert({ records }: JobContext, graph: Graph): Promise<readonly string[]> {
  try {
    return await currentKeys(records, graph);
  } catch (error) {
    if (!(error instanceof BadKeysError)) throw error;
    const alerting = await findAlertingGraph(records, graph.name);
    if (alerting) await queueAlert(records, alerting, keysRefused(graph, error.message, error.listedAtMs));
    throw error;
  }
}
