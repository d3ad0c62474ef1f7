// Makes a burst of changes to a partition's sources cause one start or refresh. The time of the last change comes from
// the sources' results, so a daemon that takes over goes on with the same wait.

import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import type { RunRecord } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { newestAtMs } from "../../engine/sources/made-reader.js";
import type { ReadySource } from "../../engine/sources/source-reader.js";
import { type JobContext, JobTimers } from "../job-context.js";

export class Debounce {
  private readonly timers: JobTimers<string>;
  /** When each partition's burst began. */
  private readonly bursts = new Map<string, number>();
  private readonly waiting = new Set<string>();
  private readonly createdAtMs: number;

  constructor(
    private readonly context: JobContext,
    private readonly graph: Graph,
    private readonly onDue: (partition: string) => void,
  ) {
    this.timers = new JobTimers(context);
    this.createdAtMs = context.platform.clock.now();
  }

  /** True while a partition waits. Its sources need no check until then, however often they change. */
  isWaiting(partition: string): boolean {
    return this.waiting.has(partition);
  }

  /** Returns true if a start or a refresh that is needed has to wait, and then calls `onDue` afterwards. */
  delays(partition: string, ready: ReadonlyMap<string, ReadySource>, run: RunRecord | undefined): boolean {
    const { debounce, name: graph } = this.graph;
    if (!debounce) return false;
    const nowMs = this.context.platform.clock.now();
    const records = [...ready.values()].flatMap((source) => source.records);
    let beganMs = this.bursts.get(partition) ?? nowMs;
    // An earlier daemon may have seen the burst begin.
    for (const { terminated_at_ms: atMs } of records)
      if (atMs > (run?.settled_at_ms ?? Infinity) && atMs < this.createdAtMs) beganMs = Math.min(beganMs, atMs);
    const dueMs = Math.min(newestAtMs(records) + debounce.ms, beganMs + limits.debounces * debounce.ms);
    if (dueMs <= nowMs) {
      this.forget(partition);
      return false;
    }
    const name = { graph, partition };
    if (!this.bursts.has(partition))
      this.context.log(
        "info",
        "debouncing",
        `${runLabel(name)} waits until its sources rest for ${debounce.text}`,
        name,
      );
    this.bursts.set(partition, beganMs);
    this.waiting.add(partition);
    this.timers.set(partition, dueMs - nowMs, () => this.release(partition));
    return true;
  }

  /** Ends a partition's burst, since nothing is left to do for it. */
  forget(partition: string): void {
    this.bursts.delete(partition);
  }

  /** Makes every waiting partition due. */
  endWaits(): void {
    for (const partition of [...this.waiting]) {
      this.bursts.set(partition, -Infinity);
      this.release(partition);
    }
  }

  /** Has the waiting partitions checked, since a timer does not count the time that the machine sleeps. */
  clockJumped(): void {
    for (const partition of [...this.waiting]) this.release(partition);
  }

  private release(partition: string): void {
    if (this.waiting.delete(partition)) this.onDue(partition);
  }
}
