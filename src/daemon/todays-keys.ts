import type { Graph } from "../model/graph.js";
import { keysRefused } from "../model/notices.js";
import { BadKeysError, currentKeys } from "../records/key-sets.js";
import { alertingOf, announce } from "../records/notices.js";
import type { Context } from "./context.js";

/**
 * Returns a graph's current partition keys, and sends an alert if the list has a bad item. Such a list stops the runs
 * of all keys, and no run fails to report it.
 * @throws NoKeysError
 */
export async function todaysKeys({ records }: Context, graph: Graph): Promise<readonly string[]> {
  try {
    return await currentKeys(records, graph);
  } catch (error) {
    if (!(error instanceof BadKeysError)) throw error;
    const alerting = await alertingOf(records, graph.name);
    if (alerting) await announce(records, alerting, keysRefused(graph, error.message, error.listedAtMs));
    throw error;
  }
}
