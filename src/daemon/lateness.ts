// Queues an alert when an asset exceeds its `fresh_within`, and another when it recovers.
import { freshnessOf } from "../control/freshness.js";
import { newestDataOf } from "../control/newest-data.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { assetLate, assetRecovered } from "../model/notices.js";
import type { GraphRecord } from "../model/records.js";
import type { Cancel } from "../model/world.js";
import { isLocalFault } from "../records/definitions.js";
import { type Alerting, alertingOf, announce } from "../records/notices.js";
import type { Context } from "./context.js";

/** The delay before a check, so that runs which finish together share one. */
const gatherMs = 1000;

const afterFaultMs = 60_000;

export class Lateness {
  /** The next check of each graph. */
  private readonly looks = new Map<string, { readonly atMs: number; readonly cancel: Cancel }>();
  /**
   * For each graph, the graphs that take their partition keys from it. Adding or removing a key changes what is late.
   */
  private readonly keyed = new Map<string, Set<string>>();
  private turn: Promise<void> = Promise.resolve();

  constructor(private readonly context: Context) {
    context.signal.addEventListener("abort", () => this.forgetLooks());
  }

  consider(graph: string, record: GraphRecord | undefined): void {
    const atMs = this.context.world.clock.now() + gatherMs;
    if (record?.alerts === "timed") this.lookAt(graph, atMs);
    for (const other of this.keyed.get(graph) ?? []) this.lookAt(other, atMs);
  }

  /** Cancels the planned checks. Call it after the clock jumps, which timers do not notice. */
  forgetLooks(): void {
    for (const { cancel } of this.looks.values()) cancel();
    this.looks.clear();
  }

  private lookAt(graph: string, atMs: number): void {
    const { world, signal, background } = this.context;
    const planned = this.looks.get(graph);
    if (signal.aborted || atMs >= (planned?.atMs ?? Infinity)) return;
    planned?.cancel();
    const cancel = world.clock.after(atMs - world.clock.now(), () => {
      this.looks.delete(graph);
      this.turn = this.turn.then(() => this.look(graph));
      background.run(this.turn);
    });
    this.looks.set(graph, { atMs, cancel });
  }

  private async look(graph: string): Promise<void> {
    const alerting = await alertingOf(this.context.records, graph);
    for (const node of alerting?.graph.nodes ?? []) {
      for (const asset of node.freshWithinMs === undefined ? [] : node.assets) {
        if (alerting && !this.context.signal.aborted)
          await this.judge(alerting, node, asset).catch(this.unjudged(graph, asset));
      }
    }
  }

  /** Returns an error handler that logs and retries, so that one asset's unreadable data does not stop the daemon. */
  private unjudged(graph: string, asset: string): (error: unknown) => void {
    const { world, log } = this.context;
    return (error) => {
      if (!isLocalFault(error)) throw error;
      log("error", "freshness_unknown", `cannot tell whether ${asset} is late: ${error.message}`, { graph, asset });
      this.lookAt(graph, world.clock.now() + afterFaultMs);
    };
  }

  private async judge(alerting: Alerting, node: Node, asset: string): Promise<void> {
    const { records, world } = this.context;
    const { graph } = alerting;
    const data = await newestDataOf(this.context, graph, node, asset);
    if (data.listed)
      this.keyed.set(data.listed.graph, (this.keyed.get(data.listed.graph) ?? new Set()).add(graph.name));
    const freshness = await freshnessOf(this.context, graph, node, data);
    if (!freshness) return;
    const key = keys.alertedAsset(asset);
    const [told, nowMs] = [await records.alerted.get(key), world.clock.now()];
    if (freshness.state === "late") {
      // Alert only once, although an asset that catches up day by day stays late throughout.
      if (told) return;
      const notice = assetLate(graph, node, asset, freshness, nowMs);
      await announce(records, alerting, notice);
      return records.alerted.put(key, { notice: notice.id });
    }
    this.lookAt(graph.name, freshness.untilMs + 1);
    if (!told) return;
    await announce(records, alerting, assetRecovered(graph, node, asset, told.value.notice, nowMs));
    await records.alerted.delete(key, { expect: told.revision });
  }
}
