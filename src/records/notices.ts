// Queues alerts as delivery records, which a daemon sends. Each step is safe to repeat after a crash.
import type { Notice } from "../model/alerts.js";
import type { Graph } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { runFailed, runRecovered } from "../model/notices.js";
import type { RunView } from "../model/run-view.js";
import { unlessUnreadable } from "./definitions.js";
import type { Records } from "./records.js";

export interface Alerting {
  readonly hash: string;
  readonly graph: Graph;
}

/** Returns a graph's published definition if it has alerts. */
export async function alertingOf(records: Records, name: string): Promise<Alerting | undefined> {
  const record = (await records.graphs.get(keys.graph(name)))?.value;
  const graph = record?.alerts && (await records.definitions.get(record.definition).catch(unlessUnreadable));
  return graph && { hash: record.definition, graph };
}

/** Stores a delivery of the notice for each alert that subscribes to its event. */
export async function announce(records: Records, { hash, graph }: Alerting, notice: Notice): Promise<void> {
  for (const [alert, { on }] of graph.alerts.entries()) {
    if (!on.some((event) => event === notice.event)) continue;
    const delivery = { notice, definition: hash, alert, state: "pending", attempts: 0, at_ms: 0 } as const;
    await records.deliveries.create(keys.delivery(notice.id, alert), delivery);
  }
}

/** Queues the alerts for a run that failed or recovered. Await it before the run leaves the index of open runs. */
export async function noticeSettled(records: Records, view: RunView): Promise<void> {
  const { state, id, definition } = view.run;
  if (state !== "failed" && state !== "complete") return;
  const alerting = await alertingOf(records, view.ref.graph);
  // Runs of an unpublished definition send no alerts, since someone is only trying out a file.
  if (!alerting || !(await records.published.get(keys.published(view.ref.graph, definition)))) return;
  const key = keys.alertedRun(id);
  const told = await records.alerted.get(key);
  if (state === "failed") {
    const notice = runFailed(view);
    if (told?.value.notice === notice.id) return;
    await announce(records, alerting, notice);
    await records.alerted.put(key, { notice: notice.id });
  } else if (told) {
    await announce(records, alerting, runRecovered(view));
    await records.alerted.delete(key, { expect: told.revision });
  }
}
