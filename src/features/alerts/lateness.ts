// Queues an alert when an asset exceeds its `fresh_within`, and another when it recovers.

import type { Node } from "../../core/graph/graph.js";
import { assetIdIn } from "../../core/graph/graph.js";
import type { Cancel } from "../../core/platform.js";
import type { GraphRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { freshnessOf } from "../assets/freshness.js";
import { newestDataOf } from "../assets/newest-data.js";
import type { JobContext } from "../job-context.js";
import { assetLate, assetRecovered } from "./notices.js";
import { type AlertingGraph, findAlertingGraph, queueAlert } from "./queue.js";

/** The delay before a check, so that runs which finish together share one. */
const gatherMs = 1000;

const retryMs = 60_000;

export class LatenessMonitor {
  /** The next check of each graph. */
  private readonly checks = new Map<string, { readonly atMs: number; readonly cancel: Cancel }>();
  /** The graphs that take their partition keys from each graph. A change of keys changes what is late. */
  private readonly keyed = new Map<string, Set<string>>();
  private lastCheck: Promise<void> = Promise.resolve();

  constructor(private readonly context: JobContext) {
    context.signal.addEventListener("abort", () => this.cancelChecks());
  }

  consider(graph: string, record: GraphRecord | undefined): void {
    const atMs = this.context.platform.clock.now() + gatherMs;
    if (record?.alerts === "timed") this.scheduleCheck(graph, atMs);
    for (const other of this.keyed.get(graph) ?? []) this.scheduleCheck(other, atMs);
  }

  /** Checks graphs at once. */
  async checkNow(graphs: ReadonlyMap<string, GraphRecord>): Promise<void> {
    for (const [graph, { alerts }] of graphs) if (alerts === "timed") await this.checkGraph(graph);
  }

  /** Cancels the planned checks. Call it after the clock jumps, which timers do not notice. */
  cancelChecks(): void {
    for (const { cancel } of this.checks.values()) cancel();
    this.checks.clear();
  }

  private scheduleCheck(graph: string, atMs: number): void {
    const { platform, signal, background } = this.context;
    const planned = this.checks.get(graph);
    if (signal.aborted || atMs >= (planned?.atMs ?? Infinity)) return;
    planned?.cancel();
    const cancel = platform.clock.after(atMs - platform.clock.now(), () => {
      this.checks.delete(graph);
      this.lastCheck = this.lastCheck.then(() => this.checkGraph(graph));
      background.run(this.lastCheck);
    });
    this.checks.set(graph, { atMs, cancel });
  }

  private async checkGraph(graph: string): Promise<void> {
    const { records, platform, signal, log } = this.context;
    const alerting = await findAlertingGraph(records, graph);
    if (!alerting) return;
    for (const node of alerting.graph.nodes) {
      for (const asset of node.freshWithinMs === undefined ? [] : node.assets) {
        if (signal.aborted) return;
        await this.checkAsset(alerting, node, asset).catch((error) => {
          // One asset's unreadable data must not stop the daemon.
          if (!isLocalError(error)) throw error;
          log("error", "freshness_unknown", `cannot tell whether ${asset} is late: ${error.message}`, { graph, asset });
          this.scheduleCheck(graph, platform.clock.now() + retryMs);
        });
      }
    }
  }

  private async checkAsset(alerting: AlertingGraph, node: Node, asset: string): Promise<void> {
    const { records, platform } = this.context;
    const { graph } = alerting;
    const data = await newestDataOf(this.context, graph, node, asset);
    if (data.listed)
      this.keyed.set(
        data.listed.producer.name,
        (this.keyed.get(data.listed.producer.name) ?? new Set()).add(graph.name),
      );
    const freshness = await freshnessOf(this.context, graph, node, data);
    if (!freshness) return;
    const key = storeKeys.alertedAsset(assetIdIn(node, asset));
    const [alerted, nowMs] = [await records.alerted.get(key), platform.clock.now()];
    if (freshness.state === "late") {
      // Alert only once, although an asset that catches up day by day stays late throughout.
      if (alerted) return;
      const notice = assetLate(graph, node, asset, freshness, nowMs);
      await queueAlert(records, alerting, notice);
      return records.alerted.put(key, { notice: notice.id });
    }
    this.scheduleCheck(graph.name, freshness.untilMs + 1);
    if (!alerted) return;
    await queueAlert(records, alerting, assetRecovered(graph, node, asset, alerted.value.notice, nowMs));
    await records.alerted.delete(key, { expect: alerted.revision });
  }
}
