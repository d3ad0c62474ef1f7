// Notices assets that pass their `fresh_within`, and those that are then made.
import { dueMsOf } from "../control/assets.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { assetLate, assetRecovered } from "../model/notices.js";
import type { GraphRecord } from "../model/records.js";
import type { Cancel } from "../model/world.js";
import { type Alerting, alertingOf, announce } from "../records/notices.js";
import type { Context } from "./context.js";

/** Runs that settle together are looked at together. */
const gatherMs = 1000;

export class Lateness {
  /** By graph: the next look. */
  private readonly looks = new Map<string, { readonly atMs: number; readonly cancel: Cancel }>();
  private turn: Promise<void> = Promise.resolve();

  constructor(private readonly context: Context) {
    context.signal.addEventListener("abort", () => this.forgetLooks());
  }

  consider(graph: string, record: GraphRecord | undefined): void {
    if (record?.alerts === "timed") this.lookAt(graph, this.context.world.clock.now() + gatherMs);
  }

  /** Timers do not follow a clock that jumps. */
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
        if (alerting && !this.context.signal.aborted) await this.judge(alerting, node, asset);
      }
    }
  }

  private async judge(alerting: Alerting, node: Node, asset: string): Promise<void> {
    const { records, world } = this.context;
    const { graph } = alerting;
    const dueMs = await dueMsOf(this.context, graph, node, asset);
    if (dueMs === undefined) return;
    const key = keys.alertedAsset(asset);
    const [told, nowMs] = [await records.alerted.get(key), world.clock.now()];
    if (nowMs > dueMs) {
      const notice = assetLate(graph, node, asset, dueMs, nowMs);
      if (told?.value.notice === notice.id) return;
      await announce(records, alerting, notice);
      return records.alerted.put(key, { notice: notice.id });
    }
    this.lookAt(graph.name, dueMs + 1);
    if (!told) return;
    await announce(records, alerting, assetRecovered(graph, node, asset, told.value.notice, nowMs));
    await records.alerted.delete(key, { expect: told.revision });
  }
}
