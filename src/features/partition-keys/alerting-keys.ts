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
export async function currentKeysOrAlert(context: JobContext, graph: Graph): Promise<readonly string[]> {
  try {
    return await currentKeys(context.records, graph);
  } catch (error) {
    await alertAboutKeys(context, graph, error);
    throw error;
  }
}

/** Sends an alert if the error is about a bad list. */
export async function alertAboutKeys({ records }: JobContext, graph: Graph, error: unknown): Promise<void> {
  if (!(error instanceof BadKeysError)) return;
  const alerting = await findAlertingGraph(records, graph.name);
  if (alerting) await queueAlert(records, alerting, keysRefused(graph, error.message, error.listedAtMs));
}
