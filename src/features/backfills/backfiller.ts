// The daemon's job that works through active backfills. Each step starts runs and then stores its progress. After a
// crash in between, the next step picks the same partitions and recognizes their runs by the backfill's id.

import { largestBatch, wavesOf } from "../../core/batches/waves.js";
import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { boundsOf } from "../../core/partitions/partition.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { BackfillRecord, RunName } from "../../core/records/records.js";
import type { RunRecord } from "../../core/records/runs.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { backfillAction, backfillOptionsOf, backfillSelection, wasCancelled } from "../../core/runs/backfill.js";
import { checkSelection } from "../../core/runs/selection.js";
import { waitingRunsMax } from "../../core/runs/waiting-runs.js";
import { partitionsIn } from "../../core/schedules/timeline.js";
import type { RunLimiter } from "../../engine/scheduler/run-limiter.js";
import { currentKeys, keysCovering, recordKeys } from "../../engine/sources/partition-keys.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { UserError } from "../../util/errors.js";
import { queueBackfillSummary } from "../alerts/backfill-summary.js";
import { ownAssets } from "../assets/owners.js";
import type { HashedGraph } from "../context.js";
import { type JobContext, watchInJob } from "../job-context.js";
import { findPublished } from "../publishing/published.js";
import { submitInOrder, submitRun } from "../runs/submit.js";
import type { InOrder } from "../schedules/cron-scheduler.js";
import { needsFinalizing } from "../schedules/provisional.js";
import { publishedPlanners } from "../staleness/planner.js";
import { cancelRunsOf } from "./cancel.js";

/** How many partitions one step examines, which bounds a step over partitions that need nothing. */
const partitionsInStep = 256;
/** How often all open runs are read again. A watch may miss the end of a run that was forgotten at once. */
const rereadMs = 60_000;
/** The size limit of a backfill's record, whose list of open runs could grow too large with long partition keys. */
const recordBytes = limits.keysBytes;

interface Picked {
  readonly partition: string;
  readonly isStarted: boolean;
  readonly retries: boolean;
  /** True if the partition has ended and its run still has provisional results. */
  readonly isProvisional: boolean;
}

interface BackfillState {
  readonly graph: string;
  needsStep: boolean;
  isRunning: boolean;
  /** The partitions whose runs were active when last read, and have not been reported as finished since. */
  readonly active: Set<string>;
  readAtMs: number;
  /** The graph's partition keys, read once for each definition, and the periods for which they have been stored. */
  keys?: { readonly definition: string; readonly all: readonly string[]; readonly storedTimes: Set<string> };
  /** The period that the backfill has reached, with the current keys and all the keys to run for that period. */
  covered?: { readonly time: string; readonly current: readonly string[]; readonly keys: readonly string[] };
}

/** Yields the partitions that a backfill has not reached yet. Within a period, partition keys come in sorted order. */
async function* partitionsLeft(
  graph: Graph,
  { from, to, next = from, newest_first }: BackfillRecord,
  keysAt: (time: string) => Promise<readonly string[]>,
): AsyncGenerator<string> {
  const [first, firstKey = ""] = [timeOf(next), partitionKeyOf(next)];
  for (const time of partitionsIn(graph, newest_first ? { from, to: first } : { from: first, to }, newest_first)) {
    if (!graph.keying) yield time;
    else for (const key of await keysAt(time)) if (time !== first || key >= firstKey) yield withKey(time, key);
  }
}

export class Backfiller {
  private readonly jobs = new Map<string, BackfillState>();

  constructor(
    private readonly context: JobContext,
    private readonly limiter: RunLimiter,
    private readonly slotsOf: (pool: string) => number,
    /** Starts runs whose tasks may share batches. */
    private readonly together: InOrder,
  ) {}

  start(): Promise<void> {
    return watchInJob(this.context, this.context.records.backfills, keyPatterns.backfills, (change) => {
      const id = lastKeyPart(change.key);
      if (change.op === "delete" || change.value.state !== "active") this.jobs.delete(id);
      else if (!this.jobs.has(id)) this.adopt(id, change.value);
    });
  }

  runFinished({ graph, partition }: RunName): void {
    for (const job of this.jobs.values()) if (job.graph === graph) job.active.delete(partition);
    this.considerGraph(graph);
  }

  /** Wakes a graph's backfills, after its record has changed or slots have become free. */
  considerGraph(graph: string): void {
    for (const [id, job] of this.jobs) if (job.graph === graph) this.consider(id);
  }

  consider(id: string): void {
    const job = this.jobs.get(id);
    if (!job) return;
    job.needsStep = true;
    if (!job.isRunning) this.context.background.run(this.work(id, job));
  }

  private adopt(id: string, { graph, from, to }: BackfillRecord): void {
    const fields = { backfill: id, graph, from, to };
    this.context.log("info", "backfill_active", `backfilling ${graph} from ${from} to ${to}, as ${id}`, fields);
    this.jobs.set(id, { graph, needsStep: false, isRunning: false, active: new Set(), readAtMs: 0 });
    this.consider(id);
  }

  private async work(id: string, job: BackfillState): Promise<void> {
    job.isRunning = true;
    while (job.needsStep && !this.context.signal.aborted) {
      job.needsStep = false;
      if (await this.step(id, job)) job.needsStep = true;
    }
    job.isRunning = false;
  }

  /** Advances a backfill. Returns true if another step may find more to do at once. */
  private async step(id: string, job: BackfillState): Promise<boolean> {
    const { records, platform, log } = this.context;
    const stored = await records.backfills.get(storeKeys.backfill(id));
    if (stored?.value.state !== "active") return false;
    let record: BackfillRecord = { ...stored.value, ...(await this.countFinished(job, stored.value)) };
    try {
      if (record.next !== undefined && record.error === undefined)
        record = { ...record, ...(await this.advance(id, job, record)) };
    } catch (error) {
      if (!isLocalError(error)) throw error;
      record = { ...record, error: error.message };
    }
    const { graph, next, open, settled, error } = record;
    const isOver = open.length === 0 && (next === undefined || error !== undefined);
    const isSame =
      next === stored.value.next && open.length === stored.value.open.length && error === stored.value.error;
    if (isSame && !isOver) return false;
    const state = !isOver ? "active" : error || settled.failed + settled.cancelled > 0 ? "failed" : "complete";
    const written = { ...record, state, settled_at_ms: isOver ? platform.clock.now() : undefined } as const;
    if (state === "failed") await queueBackfillSummary(this.context, id, written);
    if ((await records.backfills.update(stored.key, written, stored.revision, { sync: isOver })) === "conflict") {
      // A concurrent cancel has not seen the runs that this step started.
      if ((await records.backfills.read(stored.key))?.state === "cancelled")
        await cancelRunsOf(this.context, id, graph);
      return true;
    }
    if (!isOver) return true;
    const counts = `${settled.complete} complete, ${settled.failed} failed, ${settled.cancelled} cancelled`;
    const message = `backfill ${id} of ${graph} ${state}: ${counts}${error ? `; it stopped short: ${error}` : ""}`;
    const fields = { backfill: id, graph, state, ...settled, error };
    log(state === "failed" ? "error" : "info", "backfill_settled", message, fields);
    return false;
  }

  /** Counts the open runs that have finished. Thousands may be waiting, so it skips those known to be active. */
  private async countFinished(job: BackfillState, { graph, open, settled }: BackfillRecord) {
    const { records, platform } = this.context;
    if (Math.abs(platform.clock.now() - job.readAtMs) > rereadMs) {
      job.active.clear();
      job.readAtMs = platform.clock.now();
    }
    const counts = { ...settled };
    const ended = new Set<string>();
    const read = async (partition: string): Promise<void> => {
      // Added before the read, so that a notification during the read is not missed.
      job.active.add(partition);
      const run = await records.getRun({ graph, partition });
      const state = !run || run.restored ? "cancelled" : (run.ended_as ?? run.state);
      if (state === "active") return;
      job.active.delete(partition);
      ended.add(partition);
      if (state !== "expired") counts[state]++;
    };
    const unknown = open.filter((partition) => !job.active.has(partition));
    await mapConcurrently(unknown, read);
    return { open: open.filter((partition) => !ended.has(partition)), settled: counts };
  }

  /** Returns how many more runs to start: enough to keep the slots busy as runs begin and end, within the limits. */
  private room(id: string, { max_active, open }: BackfillRecord, graph: Graph, keys: number): number {
    const pools = new Set(graph.nodes.map(({ pool }) => pool));
    const slots = [...pools].reduce((sum, pool) => sum + this.slotsOf(pool), 0);
    const usual = Math.min(max_active ?? Math.max(4, 2 * slots), graph.maxActiveRuns ?? Infinity, limits.backfillRuns);
    const { size, most } = wavesOf(graph, keys, usual, max_active);
    const room = most - open.length + Math.min(this.limiter.waitingRuns(graph.name, id), waitingRunsMax(graph));
    return room - (room % size);
  }

  /** Returns the published definition, so that a fix applies to the remaining runs. @throws UserError */
  private async definitionFor(record: BackfillRecord): Promise<HashedGraph> {
    const definition = await findPublished(this.context, record.graph);
    if (!definition) throw new UserError(`${record.graph} was unpublished`);
    const { graph } = definition;
    if (!boundsOf(record.next ?? "", graph.partitioning))
      throw new UserError(`${graph.name} has another kind of partition now`);
    checkSelection(graph, backfillSelection(backfillOptionsOf(record, graph)));
    return definition;
  }

  /** Starts as many of the next runs as there is room for. Returns the new position and the open runs. */
  private async advance(id: string, job: BackfillState, record: BackfillRecord) {
    const { context } = this;
    const definition = await this.definitionFor(record);
    const { graph } = definition;
    const { next = record.from, max_active } = record;
    if (job.keys?.definition !== definition.hash)
      job.keys = {
        definition: definition.hash,
        all: record.keys?.toSorted() ?? (await currentKeys(context.records, graph)),
        storedTimes: new Set(),
      };
    const { all, storedTimes } = job.keys;
    const room = this.room(id, record, graph, all.length);
    if (room <= 0) return { next, open: record.open };
    // No other graph can take an asset while one of the backfill's runs is active.
    if (record.open.length === 0) await ownAssets(context, graph);

    const isBatched = largestBatch(graph) > 1;
    const options = backfillOptionsOf(record);
    const picked: Picked[] = [];
    let after: string | undefined;
    let examined = 0;
    let bytes = Buffer.byteLength(JSON.stringify(record));
    const keysAt = async (time: string): Promise<readonly string[]> => {
      if (record.keys) return all;
      if (job.covered?.time !== time || job.covered.current !== all)
        job.covered = { time, current: all, keys: await keysCovering(context.records, graph.name, time, all) };
      return job.covered.keys;
    };
    for await (const partition of partitionsLeft(graph, record, keysAt)) {
      const isFull = picked.length === room || (bytes > recordBytes && record.open.length + picked.length > 0);
      if (isFull || examined++ === partitionsInStep + (isBatched ? picked.length : 0)) {
        after = partition;
        break;
      }
      const name = { graph: graph.name, partition };
      const run = await context.records.getRun(name);
      const isStarted = run?.backfill?.id === id;
      const isProvisional = run !== undefined && (await needsFinalizing(context, name, run));
      if (!isStarted && (partition < (graph.start ?? "") || !(isProvisional || backfillAction(options, run)))) continue;
      picked.push({ partition, isStarted, isProvisional, retries: run !== undefined && wasCancelled(run) });
      bytes += Buffer.byteLength(JSON.stringify(partition));
    }
    for (const time of graph.keying ? picked.map(({ partition }) => timeOf(partition)) : []) {
      if (!storedTimes.has(time))
        await recordKeys(context.records, graph.name, time, { keys: all, whole: !record.keys });
      storedTimes.add(time);
    }
    const requester = { kind: "backfill", request: id, by: record.by } as const;
    const request = {
      ...backfillSelection(backfillOptionsOf(record, graph)),
      definition,
      backfill: { id, max_active },
    };
    const updates = record.stale || picked.some(({ isProvisional }) => isProvisional);
    const newPlanner = updates ? await publishedPlanners(context, definition) : undefined;
    const submit = async ({ partition, isStarted, retries, isProvisional }: Picked): Promise<string[]> => {
      let isOurs = isStarted;
      const wants = (existing: RunRecord): boolean => {
        isOurs = existing.backfill?.id === id;
        return !isOurs && (isProvisional || backfillAction(options, existing) !== undefined);
      };
      const planner = newPlanner?.().upTo(record.to);
      const [retryFailed, stale] = [request.retryFailed || retries, request.stale || isProvisional];
      const run = await submitRun(context, { ...request, retryFailed, stale, partition, planner }, requester, wants);
      return run || isOurs ? [partition] : [];
    };
    const open = [...record.open];
    const start = async (): Promise<RunName[]> => {
      const started = await submitInOrder(graph, picked, submit);
      for (const partition of started) open.push(partition);
      return started.map((partition) => ({ graph: graph.name, partition }));
    };
    await (isBatched ? this.together(graph.name, start) : start());
    return { next: after, open };
  }
}
