// Enforces `max_active_runs` and a backfill's `--max-active`. A run needs admission to offer tasks, and gives it up
// while it only waits. Admission is local to a process, so `max_active_runs` also takes a run permit in the store.

import TinyQueue from "tinyqueue";
import type { Cancel } from "../../core/platform.js";
import type { RunName } from "../../core/records/records.js";
import type { ReturnPermit, RunPermits } from "../coordination/run-permits.js";

export interface LimitedRun extends RunName {
  readonly id: string;
  readonly backfill: { readonly id: string; readonly max_active?: number } | undefined;
  /** The limit in the run's own definition. */
  readonly maxActiveRuns: number | undefined;
}

/** An admission's entry in the queue. It is obsolete once the admission has another entry, or none. */
interface QueueEntry {
  readonly admission: Admission;
  readonly run: LimitedRun;
  readonly rank: number;
  readonly arrival: number;
}

interface GraphAdmissions {
  readonly granted: Set<Admission>;
  holds: number;
  readonly queue: TinyQueue<QueueEntry>;
}

/** Orders the queue. A backfill's runs keep their order of arrival, and other runs go oldest partition first. */
function byRank(a: QueueEntry, b: QueueEntry): number {
  if (a.rank !== b.rank) return a.rank - b.rank;
  return a.run.backfill ? a.arrival - b.arrival : a.run.partition < b.run.partition ? -1 : 1;
}

/** One run's admission, whether it is queued, granted or given up. */
export class Admission {
  run: LimitedRun | undefined;
  isGranted = false;
  /** The admission is granted, but the runs of other processes hold all permits. */
  awaitsPermit = false;
  returnPermit: ReturnPermit | undefined;
  wasGranted = false;
  /** The run only waits, for a retry, a sensor or a source. */
  isWaiting = false;
  entry: QueueEntry | undefined;
  readonly deferred = new Set<() => void>();

  constructor(
    private readonly limiter: RunLimiter,
    readonly onWaiting?: (isWaiting: boolean) => void,
  ) {}

  get mayOffer(): boolean {
    return this.isGranted && !this.awaitsPermit;
  }

  /** Sets the admission's run, at each new epoch. */
  join(run: LimitedRun): void {
    this.limiter.rejoin(this, run);
  }

  /** Queues for the admission. A run with running tasks goes first, because those cannot be held back. */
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

  /** Releases the admission. Unless the run has finished, its tasks may continue in another process. */
  release(hasFinished = false): void {
    this.limiter.release(this, hasFinished ? "finished" : "abandoned");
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
  private readonly graphs = new Map<string, GraphAdmissions>();
  private readonly grantedByBackfill = new Map<string, number>();
  private readonly waitingByBackfill = new Map<string, number>();
  private arrivals = 0;
  private holds = 0;

  constructor(private readonly options: RunLimiterOptions = {}) {}

  /** Returns how many runs of a backfill only wait for a retry, a sensor or a source. */
  waitingRuns(graph: string, backfill: string): number {
    return this.waitingByBackfill.get(`${graph} ${backfill}`) ?? 0;
  }

  /** Grants no admission in a graph, or in any, until `gather` ends, so that runs which start together are ranked. */
  async holdFor(graph: string | undefined, gather: () => Promise<unknown>): Promise<void> {
    const hold = (change: number): void => {
      if (graph === undefined) this.holds += change;
      else this.admissionsOf(graph).holds += change;
    };
    hold(1);
    try {
      await gather();
    } finally {
      hold(-1);
      for (const each of graph === undefined ? this.graphs.keys() : [graph]) this.grantWhatFits(each);
    }
  }

  rejoin(admission: Admission, run: LimitedRun): void {
    const { isGranted } = admission;
    this.clear(admission);
    admission.run = run;
    if (isGranted) {
      this.grant(admission, run);
      this.takePermit(admission, run, true);
    }
    this.grantWhatFits(run.graph);
  }

  queue(admission: Admission, hasRunningTasks: boolean): void {
    const { run } = admission;
    if (!run) return;
    this.clear(admission);
    // A lower rank goes first. Running tasks count most, then being outside a backfill, then having been admitted.
    const rank = (hasRunningTasks ? 0 : 4) + (run.backfill ? 2 : 0) + (admission.wasGranted ? 0 : 1);
    admission.entry = { admission, run, rank, arrival: this.arrivals++ };
    this.admissionsOf(run.graph).queue.push(admission.entry);
    this.grantWhatFits(run.graph);
  }

  release(admission: Admission, why: "waiting" | "finished" | "abandoned"): void {
    const { run } = admission;
    if (!run) return;
    this.clear(admission);
    admission.returnPermit?.(why === "abandoned");
    admission.returnPermit = undefined;
    admission.awaitsPermit = false;
    admission.isWaiting = why === "waiting";
    if (admission.isWaiting) count(this.waitingByBackfill, waitingKey(run), 1);
    this.grantWhatFits(run.graph);
    if (!admission.isWaiting) return;
    admission.onWaiting?.(true);
    if (run.backfill) this.options.onBackfillWaiting?.(run.graph, run.backfill.id);
  }

  /** Applies a graph's new limit, against which the runs that already hold admissions count too. */
  limitChanged(graph: string): void {
    for (const admission of this.graphs.get(graph)?.granted ?? [])
      if (admission.run) this.takePermit(admission, admission.run, true);
    this.grantWhatFits(graph);
  }

  private grantWhatFits(graph: string): void {
    const admissions = this.graphs.get(graph);
    if (!admissions || admissions.holds + this.holds > 0) return;
    const passedOver: QueueEntry[] = [];
    for (let entry = admissions.queue.peek(); entry; entry = admissions.queue.peek()) {
      const { admission, run } = entry;
      const isObsolete = admission.entry !== entry;
      if (!isObsolete && admissions.granted.size >= this.limitOf(run)) break;
      admissions.queue.pop();
      if (isObsolete) continue;
      const { id = "", max_active = Infinity } = run.backfill ?? {};
      if ((this.grantedByBackfill.get(id) ?? 0) >= max_active) passedOver.push(entry);
      else {
        this.grant(admission, run);
        this.takePermit(admission, run, false);
        if (admission.mayOffer) admission.runDeferred();
      }
    }
    for (const entry of passedOver) admissions.queue.push(entry);
  }

  private limitOf({ graph, maxActiveRuns }: LimitedRun): number {
    const { limitOf } = this.options;
    return (limitOf ? limitOf(graph, maxActiveRuns) : maxActiveRuns) ?? Infinity;
  }

  private takePermit(admission: Admission, run: LimitedRun, isRunning: boolean): void {
    const { permits } = this.options;
    if (!permits || admission.returnPermit || this.limitOf(run) === Infinity) return;
    const onGranted = (): void => {
      admission.awaitsPermit = false;
      admission.runDeferred();
    };
    admission.awaitsPermit = !isRunning;
    admission.returnPermit = permits.request(run.graph, {
      runId: run.id,
      limit: () => this.limitOf(admission.run ?? run),
      onGranted: isRunning ? undefined : onGranted,
    });
  }

  private admissionsOf(graph: string): GraphAdmissions {
    const admissions = this.graphs.get(graph) ?? { granted: new Set(), holds: 0, queue: new TinyQueue([], byRank) };
    this.graphs.set(graph, admissions);
    return admissions;
  }

  private grant(admission: Admission, run: LimitedRun): void {
    admission.entry = undefined;
    admission.isGranted = true;
    admission.wasGranted = true;
    this.admissionsOf(run.graph).granted.add(admission);
    count(this.grantedByBackfill, run.backfill?.id, 1);
  }

  private clear(admission: Admission): void {
    const { run } = admission;
    if (run && admission.isGranted) {
      this.admissionsOf(run.graph).granted.delete(admission);
      count(this.grantedByBackfill, run.backfill?.id, -1);
    }
    if (run && admission.isWaiting) {
      count(this.waitingByBackfill, waitingKey(run), -1);
      admission.onWaiting?.(false);
    }
    admission.entry = undefined;
    admission.isGranted = false;
    admission.isWaiting = false;
  }
}

/** Returns the key for a backfill's waiting runs. It has the graph, since all triggered runs share one backfill id. */
const waitingKey = ({ graph, backfill }: LimitedRun): string | undefined => backfill && `${graph} ${backfill.id}`;

function count(counts: Map<string, number>, key: string | undefined, change: number): void {
  if (key === undefined) return;
  const total = (counts.get(key) ?? 0) + change;
  if (total === 0) counts.delete(key);
  else counts.set(key, total);
}
