// Finalizes the provisional runs of a trigger. A trigger starts a run once its sources are ready, which may be before
// its partition or theirs has ended. Such a run stays in the provisional index until it has run on final data.

import type { RunName, RunRecord } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { finalRerunTime } from "../../core/runs/provisional.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import type { ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { noSync } from "../../storage/records/records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { HashedGraph } from "../context.js";
import { type JobContext, JobTimers } from "../job-context.js";
import { finalizeProvisionalRun } from "../schedules/provisional.js";
import { changedSource, hasRequired, isTriggeredBy, refreshRun } from "./refresh.js";
import { readySources } from "./source-status.js";

const anyProvisional = (ready: ReadonlyMap<string, ReadySource>): boolean =>
  [...ready.values()].some(({ isProvisional }) => isProvisional);

export class ProvisionalRuns {
  /** The partitions that have not ended, by their end time. */
  private readonly unended = new Map<number, Set<string>>();
  private readonly timers: JobTimers<number>;

  constructor(
    private readonly context: JobContext,
    private readonly definition: HashedGraph,
    /** Called with partitions that have ended and need a review. */
    private readonly onEnded: (partitions: Iterable<string>) => void,
    /** Called when a run's results are no longer provisional, since no record shows that. */
    private readonly onFinal: (partition: string) => void,
  ) {
    this.timers = new JobTimers(context);
  }

  /** Indexes a run that is provisional. Call it before starting the run, so that a crash cannot leave it unindexed. */
  async starting(name: RunName, ready: ReadonlyMap<string, ReadySource>): Promise<void> {
    const end_ms = boundsIn(this.definition.graph, name.partition)?.end_ms;
    if (end_ms === undefined) return;
    if (anyProvisional(ready))
      await this.context.records.provisional.put(storeKeys.provisional(name), { end_ms }, noSync);
    this.awaitsEnd(name.partition, end_ms);
  }

  /** Takes the next due step towards a final result. Returns true if it changed the run, to be reviewed again. */
  async review(name: RunName, run: RunRecord, reader: SourceReader): Promise<boolean> {
    const { context, definition } = this;
    const { partition } = name;
    const entry = await context.records.provisional.get(storeKeys.provisional(name));
    if (!entry || this.awaitsEnd(partition, entry.value.end_ms)) return false;
    const atMs = finalRerunTime(await context.records.getGraph(name.graph), definition.graph, run);
    if (atMs !== undefined && run.state !== "expired") {
      const ready = await readySources(reader, partition);
      if (!hasRequired(definition.graph, ready) && !isTriggeredBy(definition.graph, ready)) return false;
      const requester = { kind: "trigger", by: "daemon" } as const;
      if (await finalizeProvisionalRun(context, definition, { ...name, run }, atMs, requester)) {
        context.log("info", "finalizing", `rerunning ${runLabel(name)}, now that its partition has ended`, { ...name });
        return true;
      }
      if (run.state === "active" || anyProvisional(ready)) return false;
      const source = await changedSource(context, reader, name, run, ready);
      if (source && (await refreshRun(context, definition, { ...name, run }, source))) return true;
    }
    await context.records.provisional.delete(entry.key, { expect: entry.revision, sync: false });
    this.onFinal(partition);
    return false;
  }

  /** Reviews all waiting partitions, since a timer does not count the time that the machine sleeps. */
  clockJumped(): void {
    for (const endMs of [...this.unended.keys()]) this.release(endMs);
  }

  /** Sets a timer for a partition's end. Returns false if it has already ended. */
  private awaitsEnd(partition: string, endMs: number): boolean {
    const leftMs = endMs - this.context.platform.clock.now();
    if (leftMs <= 0) return false;
    if (!this.unended.has(endMs)) this.timers.set(endMs, leftMs, () => this.release(endMs));
    getOrCreate(this.unended, endMs, () => new Set()).add(partition);
    return true;
  }

  private release(endMs: number): void {
    const partitions = this.unended.get(endMs) ?? [];
    this.unended.delete(endMs);
    this.onEnded(partitions);
  }
}
