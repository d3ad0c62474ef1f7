// Enforces `max_active_runs` and a backfill's `--max-active`. A run needs a turn to offer tasks, and gives it up while
// it only waits. Turns are local to a process, so `max_active_runs` also takes a run permit in the store.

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

/** A turn's entry in the queue. It is obsolete once the turn has another entry, or none. */
interface QueueEntry {
  readonly turn: RunTurn;
  readonly run: LimitedRun;
  readonly rank: number;
  readonly arrival: number;
}

interface GraphTurns {
  readonly granted: Set<RunTurn>;
  holds: number;
  readonly queue: TinyQueue<QueueEntry>;
}

/** Orders the queue. A backfill's runs keep their order of arrival, and other runs go oldest partition first. */
function byTurn(a: QueueEntry, b: QueueEntry): number {
  if (a.rank !== b.rank) return a.rank - b.rank;
  return a.run.backfill ? a.arrival - b.arrival : a.run.partition < b.run.partition ? -1 : 1;
}

/** One run's turn, whether it is queued, granted or given up. */
export class RunTurn {
  run: LimitedRun | undefined;
  isGranted = false;
  /** The turn is granted, but the runs of other processes hold all permits. */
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

  /** Sets the turn's run, at each new epoch. */
  join(run: LimitedRun): void {
    this.limiter.rejoin(this, run);
  }

  /** Queues for the turn. A run with running tasks goes first, because those cannot be held back. */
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

  /** Releases the turn. Unless the run has finished, its tasks may continue in another process. */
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
  private readonly graphs = new Map<string, GraphTurns>();
  private readonly grantedByBackfill = new Map<string, number>();
  private readonly waitingByBackfill = new Map<string, number>();
  private arrivals = 0;
  private holds = 0;

  constructor(private readonly options: RunLimiterOptions = {}) {}

  /** Returns how many runs of a backfill only wait for a retry, a sensor or a source. */
  waitingRuns(graph: string, backfill: string): number {
    return this.waitingByBackfill.get(`${graph} ${backfill}`) ?? 0;
  }

  /** Grants no turn in a graph, or in any, until `gather` ends, so that runs which start together are ranked. */
  async holdFor(graph: string | undefined, gather: () => Promise<unknown>): Promise<void> {
    const hold = (change: number): void => {
      if (graph === undefined) this.holds += change;
      else this.turnsOf(graph).holds += change;
    };
    hold(1);
    try {
      await gather();
    } finally {
      hold(-1);
      for (const each of graph === undefined ? this.graphs.keys() : [graph]) this.grantWhatFits(each);
    }
  }

  rejoin(turn: RunTurn, run: LimitedRun): void {
    const { isGranted } = turn;
    this.clear(turn);
    turn.run = run;
    if (isGranted) {
      this.grant(turn, run);
      this.takePermit(turn, run, true);
    }
    this.grantWhatFits(run.graph);
  }

  queue(turn: RunTurn, hasRunningTasks: boolean): void {
    const { run } = turn;
    if (!run) return;
    this.clear(turn);
    // A lower rank goes first. Running tasks count most, then being outside a backfill, then having had a turn.
    const rank = (hasRunningTasks ? 0 : 4) + (run.backfill ? 2 : 0) + (turn.wasGranted ? 0 : 1);
    turn.entry = { turn, run, rank, arrival: this.arrivals++ };
    this.turnsOf(run.graph).queue.push(turn.entry);
    this.grantWhatFits(run.graph);
  }

  release(turn: RunTurn, why: "waiting" | "finished" | "abandoned"): void {
    const { run } = turn;
    if (!run) return;
    this.clear(turn);
    turn.returnPermit?.(why === "abandoned");
    turn.returnPermit = undefined;
    turn.awaitsPermit = false;
    turn.isWaiting = why === "waiting";
    if (turn.isWaiting) count(this.waitingByBackfill, waitingKey(run), 1);
    this.grantWhatFits(run.graph);
    if (!turn.isWaiting) return;
    turn.onWaiting?.(true);
    if (run.backfill) this.options.onBackfillWaiting?.(run.graph, run.backfill.id);
  }

  /** Applies a graph's new limit, against which the runs that already hold turns count too. */
  limitChanged(graph: string): void {
    for (const turn of this.graphs.get(graph)?.granted ?? []) if (turn.run) this.takePermit(turn, turn.run, true);
    this.grantWhatFits(graph);
  }

  private grantWhatFits(graph: string): void {
    const turns = this.graphs.get(graph);
    if (!turns || turns.holds + this.holds > 0) return;
    const passedOver: QueueEntry[] = [];
    for (let entry = turns.queue.peek(); entry; entry = turns.queue.peek()) {
      const { turn, run } = entry;
      const isObsolete = turn.entry !== entry;
      if (!isObsolete && turns.granted.size >= this.limitOf(run)) break;
      turns.queue.pop();
      if (isObsolete) continue;
      const { id = "", max_active = Infinity } = run.backfill ?? {};
      if ((this.grantedByBackfill.get(id) ?? 0) >= max_active) passedOver.push(entry);
      else {
        this.grant(turn, run);
        this.takePermit(turn, run, false);
        if (turn.mayOffer) turn.runDeferred();
      }
    }
    for (const entry of passedOver) turns.queue.push(entry);
  }

  private limitOf({ graph, maxActiveRuns }: LimitedRun): number {
    const { limitOf } = this.options;
    return (limitOf ? limitOf(graph, maxActiveRuns) : maxActiveRuns) ?? Infinity;
  }

  private takePermit(turn: RunTurn, run: LimitedRun, isRunning: boolean): void {
    const { permits } = this.options;
    if (!permits || turn.returnPermit || this.limitOf(run) === Infinity) return;
    const onGranted = (): void => {
      turn.awaitsPermit = false;
      turn.runDeferred();
    };
    turn.awaitsPermit = !isRunning;
    turn.returnPermit = permits.request(run.graph, {
      runId: run.id,
      limit: () => this.limitOf(turn.run ?? run),
      onGranted: isRunning ? undefined : onGranted,
    });
  }

  private turnsOf(graph: string): GraphTurns {
    const turns = this.graphs.get(graph) ?? { granted: new Set(), holds: 0, queue: new TinyQueue([], byTurn) };
    this.graphs.set(graph, turns);
    return turns;
  }

  private grant(turn: RunTurn, run: LimitedRun): void {
    turn.entry = undefined;
    turn.isGranted = true;
    turn.wasGranted = true;
    this.turnsOf(run.graph).granted.add(turn);
    count(this.grantedByBackfill, run.backfill?.id, 1);
  }

  private clear(turn: RunTurn): void {
    const { run } = turn;
    if (run && turn.isGranted) {
      this.turnsOf(run.graph).granted.delete(turn);
      count(this.grantedByBackfill, run.backfill?.id, -1);
    }
    if (run && turn.isWaiting) {
      count(this.waitingByBackfill, waitingKey(run), -1);
      turn.onWaiting?.(false);
    }
    turn.entry = undefined;
    turn.isGranted = false;
    turn.isWaiting = false;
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
