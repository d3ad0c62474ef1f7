// Finalizes the provisional runs of a trigger. A trigger starts a run once its sources are ready, which may be before
// its partition or theirs has ended. Such a run stays in the provisional index until it has run on final data.

import type { Cancel } from "../../core/platform.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { finalRerunTime } from "../../core/runs/provisional.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import type { ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { noSync } from "../../storage/records/records.js";
import type { JobContext } from "../job-context.js";
import { graphRecord } from "../publishing/published.js";
import type { RunRequest } from "../runs/submit.js";
import { finalizeProvisionalRun } from "../schedules/provisional.js";
import { changedSource, readySources } from "./changed-sources.js";
import { refreshRun } from "./refresh.js";

export interface ProvisionalListener {
  /** Called with partitions that have ended and need a review. */
  ended(partitions: Iterable<string>): void;
  /** Called when a run's results are no longer provisional. */
  isFinal(partition: string): void;
}

const anyProvisional = (ready: ReadonlyMap<string, ReadySource>): boolean =>
  [...ready.values()].some(({ isProvisional }) => isProvisional);

export class ProvisionalRuns {
  /** The partitions that have not ended, by their end time. */
  private readonly timers = new Map<number, { readonly partitions: Set<string>; readonly cancel: Cancel }>();
  private isStopped = false;

  constructor(
    private readonly context: JobContext,
    private readonly definition: RunRequest["definition"],
    private readonly listener: ProvisionalListener,
  ) {}

  /** Indexes a run that is provisional. Call it before starting the run, so that a crash in between loses nothing. */
  async starting(name: RunName, ready: ReadonlyMap<string, ReadySource>): Promise<void> {
    const end_ms = boundsIn(this.definition.graph, name.partition)?.end_ms;
    if (end_ms === undefined) return;
    if (anyProvisional(ready))
      await this.context.records.provisional.put(storeKeys.provisional(name), { end_ms }, noSync);
    this.awaitsEnd(name.partition, end_ms);
  }

  /**
   * Takes the next due step towards a final result. Returns true if it changed the run, which is then reviewed again.
   */
  async review(name: RunName, run: RunRecord, reader: SourceReader): Promise<boolean> {
    const { context, definition } = this;
    const { partition } = name;
    const entry = await context.records.provisional.get(storeKeys.provisional(name));
    if (!entry || this.awaitsEnd(partition, entry.value.end_ms)) return false;
    const atMs = finalRerunTime((await graphRecord(context, name.graph))?.value, definition.graph, run);
    if (atMs !== undefined && run.state !== "expired") {
      const ready = await readySources(reader, partition);
      if (ready.size < definition.graph.sources.length) return false;
      const requester = { kind: "trigger", by: "daemon" } as const;
      if (await finalizeProvisionalRun(context, { definition, partition }, run, { atMs, requester })) {
        context.log("info", "finalizing", `making ${runLabel(name)} again, now that it has ended`, { ...name });
        return true;
      }
      if (run.state === "active" || anyProvisional(ready)) return false;
      const changedName = await changedSource(context, reader, name, run, ready);
      if (changedName && (await refreshRun(context, definition, { partition, run, changedName }))) return true;
    }
    await context.records.provisional.delete(entry.key, { expect: entry.revision, sync: false });
    this.listener.isFinal(partition);
    return false;
  }

  /** Reviews all waiting partitions, since a timer does not count the time that the machine sleeps. */
  clockJumped(): void {
    for (const endMs of [...this.timers.keys()]) this.release(endMs);
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancel } of this.timers.values()) cancel();
    this.timers.clear();
  }

  /** Sets a timer for a partition's end. Returns false if it has already ended. */
  private awaitsEnd(partition: string, endMs: number): boolean {
    const { clock } = this.context.platform;
    if (clock.now() >= endMs) return false;
    if (this.isStopped) return true;
    const timer = this.timers.get(endMs) ?? {
      partitions: new Set(),
      cancel: clock.after(endMs - clock.now(), () => this.release(endMs)),
    };
    this.timers.set(endMs, timer);
    timer.partitions.add(partition);
    return true;
  }

  private release(endMs: number): void {
    const timer = this.timers.get(endMs);
    this.timers.delete(endMs);
    timer?.cancel();
    this.listener.ended(timer?.partitions ?? []);
  }
}
