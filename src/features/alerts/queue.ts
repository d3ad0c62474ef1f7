// Queues alerts as delivery records, which a daemon sends. Each step is safe to repeat after a crash.

import type { Graph } from "../../core/graph/graph.js";
import type { Notice } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { Records } from "../../storage/records/records.js";
import { runFailed, runRecovered } from "./notices.js";

export interface AlertingGraph {
  readonly hash: string;
  readonly graph: Graph;
}

/** Returns a graph's published definition if it has alerts. */
export async function findAlertingGraph(records: Records, name: string): Promise<AlertingGraph | undefined> {
  const record = (await records.graphs.get(storeKeys.graph(name)))?.value;
  const graph = record?.alerts && (await records.definitions.get(record.definition).catch(ignoreUnreadable));
  return graph && { hash: record.definition, graph };
}

/** Stores a delivery of the notice for each alert that subscribes to its event. */
export async function queueAlert(records: Records, { hash, graph }: AlertingGraph, notice: Notice): Promise<void> {
  for (const [alert, { on }] of graph.alerts.entries()) {
    if (!on.some((event) => event === notice.event)) continue;
    const delivery = { notice, definition: hash, alert, state: "pending", attempts: 0, at_ms: 0 } as const;
    await records.deliveries.create(storeKeys.delivery(notice.id, alert), delivery);
  }
}

/** Queues the alerts for a run that failed or recovered. Await it before the run leaves the index of open runs. */
export async function queueRunAlerts(records: Records, view: RunView): Promise<void> {
  const { state, id, definition, restored } = view.run;
  if (restored || (state !== "failed" && state !== "complete")) return;
  const alerting = await findAlertingGraph(records, view.ref.graph);
  // Runs of an unpublished definition send no alerts, since someone is only trying out a file.
  if (!alerting || !(await records.published.get(storeKeys.published(view.ref.graph, definition)))) return;
  const key = storeKeys.alertedRun(id);
  const alerted = await records.alerted.get(key);
  if (state === "failed") {
    const notice = runFailed(view);
    if (alerted?.value.notice === notice.id) return;
    await queueAlert(records, alerting, notice);
    await records.alerted.put(key, { notice: notice.id });
  } else if (alerted) {
    await queueAlert(records, alerting, runRecovered(view));
    await records.alerted.delete(key, { expect: alerted.revision });
  }
}
