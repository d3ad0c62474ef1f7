// Enforces `max_active_runs` and a backfill's `--max-active`. A run needs a run slot to offer tasks, and gives it up
// while it only waits. Slots are local to a process, so `max_active_runs` also takes a run permit in the store.

import TinyQueue from "tinyqueue";
import type { Cancel } from "../../core/platform.js";
import type { RunName } from "../../core/records/records.js";
import type { ReturnPermit, RunPermits } from "../coordination/run-permits.js";

/** A run, with the limits that apply to it. */
export interface LimitedRun extends RunName {
  readonly id: string;
  readonly backfill: { readonly id: string; readonly max_active?: number } | undefined;
  /** The limit in the run's own definition. */
  readonly maxActiveRuns: number | undefined;
}

/** A slot's entry in the queue. It is obsolete once the slot has another entry, or none. */
interface QueueEntry {
  readonly slot: RunSlot;
  readonly run: LimitedRun;
  readonly rank: number;
  readonly arrival: number;
}

interface GraphSlots {
  readonly granted: Set<RunSlot>;
  holds: number;
  readonly queue: TinyQueue<QueueEntry>;
}

/** Orders the queue. A backfill's runs keep their order of arrival, and other runs go oldest partition first. */
function byTurn(a: QueueEntry, b: QueueEntry): number {
  if (a.rank !== b.rank) return a.rank - b.rank;
  return a.run.backfill ? a.arrival - b.arrival : a.run.partition < b.run.partition ? -1 : 1;
}

/** One run's request for, or hold on, a share of its limits. */
export class RunSlot {
  run: LimitedRun | undefined;
  isGranted = false;
  /** The slot is granted, but the runs of other processes hold all permits. */
  awaitsPermit = false;
  returnPermit: ReturnPermit | undefined;
  wasGranted = false;
  /** The run only waits, for a retry, a sensor or a source. */
  isWaiting = false;
  entry: QueueEntry | undefined;
  readonly deferred = new Set<() => void>();

  constructor(
    private readonly limiter: RunLimiter,
    /** Reports whether the run only waits. */
    readonly onWaiting?: (isWaiting: boolean) => void,
  ) {}

  get mayOffer(): boolean {
    return this.isGranted && !this.awaitsPermit;
  }

  /** Sets the slot's run. Call it for each new epoch. */
  join(run: LimitedRun): void {
    this.limiter.rejoin(this, run);
  }

  /** Queues for the slot. A run with running tasks goes first, because those cannot be held back. */
  request(hasRunningTasks: boolean): void {
    if (!this.isGranted && !this.entry) this.limiter.queue(this, hasRunningTasks);
  }

  whenGranted(action: () => void): Cancel {
    this.deferred.add(action);
    this.request(false);
    return () => this.deferred.delete(action);
  }

  releaseWhileWaiting(): void {
    if (!this.isWaiting) this.limiter.release(this, "waiting");
  }

  /** Releases the slot. Unless the run has finished, its tasks may continue in another process. */
  release(hasFinished = false): void {
    this.limiter.release(this, hasFinished ? "finished" : "given up");
  }

  runDeferred(): void {
    for (const action of this.deferred) if (this.deferred.delete(action)) action();
  }
}

export interface RunLimiterOptions {
  /** Returns a graph's current limit, given the limit in the run's definition. */
  readonly limitOf?: (graph: string, own: number | undefined) => number | undefined;
  /** Called when a run of a backfill starts to only wait. */
  readonly onBackfillWaiting?: (graph: string, backfill: string) => void;
  /** Without permits, the limit counts only this process's runs. */
  readonly permits?: RunPermits;
}

export class RunLimiter {
  private readonly graphs = new Map<string, GraphSlots>();
  private readonly grantedByBackfill = new Map<string, number>();
  private readonly waitingByBackfill = new Map<string, number>();
  private arrivals = 0;
  private holds = 0;

  constructor(private readonly options: RunLimiterOptions = {}) {}

  /** Returns how many runs of a backfill only wait for a retry or a sensor. */
  waitingRuns(graph: string, backfill: string): number {
    return this.waitingByBackfill.get(`${graph} ${backfill}`) ?? 0;
  }

  /** Grants no slot in a graph, or in any, until `gather` ends, so that runs which start together are ranked. */
  async holdFor(graph: string | undefined, gather: () => Promise<unknown>): Promise<void> {
    const hold = (change: number): void => {
      if (graph === undefined) this.holds += change;
      else this.slotsOf(graph).holds += change;
    };
    hold(1);
    try {
      await gather();
    } finally {
      hold(-1);
      for (const each of graph === undefined ? this.graphs.keys() : [graph]) this.grantWhatFits(each);
    }
  }

  rejoin(slot: RunSlot, run: LimitedRun): void {
    const { isGranted } = slot;
    this.clear(slot);
    slot.run = run;
    if (isGranted) {
      this.grant(slot, run);
      this.takePermit(slot, run, true);
    }
    this.grantWhatFits(run.graph);
  }

  queue(slot: RunSlot, hasRunningTasks: boolean): void {
    const { run } = slot;
    if (!run) return;
    this.clear(slot);
    const rank = (hasRunningTasks ? 0 : 4) + (run.backfill ? 2 : 0) + (slot.wasGranted ? 0 : 1);
    slot.entry = { slot, run, rank, arrival: this.arrivals++ };
    this.slotsOf(run.graph).queue.push(slot.entry);
    this.grantWhatFits(run.graph);
  }

  release(slot: RunSlot, why: "waiting" | "finished" | "given up"): void {
    const { run } = slot;
    if (!run) return;
    this.clear(slot);
    slot.returnPermit?.(why === "given up");
    slot.returnPermit = undefined;
    slot.awaitsPermit = false;
    slot.isWaiting = why === "waiting";
    if (slot.isWaiting) count(this.waitingByBackfill, waitingKey(run), 1);
    this.grantWhatFits(run.graph);
    if (!slot.isWaiting) return;
    slot.onWaiting?.(true);
    if (run.backfill) this.options.onBackfillWaiting?.(run.graph, run.backfill.id);
  }

  /** Applies a graph's new limit, against which the runs that already hold slots count too. */
  limitChanged(graph: string): void {
    for (const slot of this.graphs.get(graph)?.granted ?? []) if (slot.run) this.takePermit(slot, slot.run, true);
    this.grantWhatFits(graph);
  }

  /** Grants slots to as many queued runs as the limits allow. */
  private grantWhatFits(graph: string): void {
    const slots = this.graphs.get(graph);
    if (!slots || slots.holds + this.holds > 0) return;
    const passedOver: QueueEntry[] = [];
    for (let entry = slots.queue.peek(); entry; entry = slots.queue.peek()) {
      const { slot, run } = entry;
      const isObsolete = slot.entry !== entry;
      if (!isObsolete && slots.granted.size >= this.limitOf(run)) break;
      slots.queue.pop();
      if (isObsolete) continue;
      const { id = "", max_active = Infinity } = run.backfill ?? {};
      if ((this.grantedByBackfill.get(id) ?? 0) >= max_active) passedOver.push(entry);
      else {
        this.grant(slot, run);
        this.takePermit(slot, run, false);
        if (slot.mayOffer) slot.runDeferred();
      }
    }
    for (const entry of passedOver) slots.queue.push(entry);
  }

  private limitOf({ graph, maxActiveRuns }: LimitedRun): number {
    const { limitOf } = this.options;
    return (limitOf ? limitOf(graph, maxActiveRuns) : maxActiveRuns) ?? Infinity;
  }

  private takePermit(slot: RunSlot, run: LimitedRun, isRunning: boolean): void {
    const { permits } = this.options;
    if (!permits || slot.returnPermit || this.limitOf(run) === Infinity) return;
    const onGranted = (): void => {
      slot.awaitsPermit = false;
      slot.runDeferred();
    };
    slot.awaitsPermit = !isRunning;
    slot.returnPermit = permits.request(run.graph, {
      runId: run.id,
      limit: () => this.limitOf(slot.run ?? run),
      onGranted: isRunning ? undefined : onGranted,
    });
  }

  private slotsOf(graph: string): GraphSlots {
    const slots = this.graphs.get(graph) ?? { granted: new Set(), holds: 0, queue: new TinyQueue([], byTurn) };
    this.graphs.set(graph, slots);
    return slots;
  }

  private grant(slot: RunSlot, run: LimitedRun): void {
    slot.entry = undefined;
    slot.isGranted = true;
    slot.wasGranted = true;
    this.slotsOf(run.graph).granted.add(slot);
    count(this.grantedByBackfill, run.backfill?.id, 1);
  }

  private clear(slot: RunSlot): void {
    const { run } = slot;
    if (run && slot.isGranted) {
      this.slotsOf(run.graph).granted.delete(slot);
      count(this.grantedByBackfill, run.backfill?.id, -1);
    }
    if (run && slot.isWaiting) {
      count(this.waitingByBackfill, waitingKey(run), -1);
      slot.onWaiting?.(false);
    }
    slot.entry = undefined;
    slot.isGranted = false;
    slot.isWaiting = false;
  }
}

/** Includes the graph, because the runs that triggers start share one backfill id across graphs. */
const waitingKey = ({ graph, backfill }: LimitedRun): string | undefined => backfill && `${graph} ${backfill.id}`;

function count(counts: Map<string, number>, key: string | undefined, change: number): void {
  if (key === undefined) return;
  const total = (counts.get(key) ?? 0) + change;
  if (total === 0) counts.delete(key);
  else counts.set(key, total);
}
