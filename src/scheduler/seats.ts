// Enforces `max_active_runs` and a backfill's `--max-active`. A run needs a run slot to offer tasks, and gives it up
// while it only waits. Slots are local to a process, so `max_active_runs` also takes a run permit in the store.
import type { RunName } from "../model/records.js";
import type { Cancel } from "../model/world.js";
import type { ReturnPermit, RunPermits } from "../records/run-permits.js";
import { Heap } from "./heap.js";

/** A run, with the limits that apply to it. */
export interface Party extends RunName {
  readonly id: string;
  readonly backfill: { readonly id: string; readonly max_active?: number | undefined } | undefined;
  /** The limit in the run's own definition. */
  readonly maxActiveRuns: number | undefined;
}

/** A slot's entry in the queue. It is obsolete once the slot has another entry, or none. */
interface Place {
  readonly seat: Seat;
  readonly party: Party;
  readonly rank: number;
  readonly arrival: number;
}

interface Table {
  readonly seated: Set<Seat>;
  holds: number;
  readonly line: Heap<Place>;
}

/** Orders the queue. A backfill's runs keep their order of arrival, and other runs go oldest partition first. */
function comesFirst(a: Place, b: Place): boolean {
  if (a.rank !== b.rank) return a.rank < b.rank;
  return a.party.backfill ? a.arrival < b.arrival : a.party.partition < b.party.partition;
}

/** One run's request for, or hold on, a share of its limits. */
export class Seat {
  party: Party | undefined;
  isSeated = false;
  /** The slot is granted, but the runs of other processes hold all permits. */
  awaitsPermit = false;
  returnPermit: ReturnPermit | undefined;
  hasSat = false;
  /** The run only waits, for a retry, a sensor or a source. */
  isResting = false;
  place: Place | undefined;
  readonly deferred = new Set<() => void>();

  constructor(
    private readonly seats: Seats,
    /** Reports whether the run only waits. */
    readonly onResting?: (isResting: boolean) => void,
  ) {}

  get mayOffer(): boolean {
    return this.isSeated && !this.awaitsPermit;
  }

  /** Sets the slot's run. Call it for each new epoch. */
  join(party: Party): void {
    this.seats.rejoin(this, party);
  }

  /** Queues for the slot. A run with running tasks goes first, because those cannot be held back. */
  want(hasRunningTasks: boolean): void {
    if (!this.isSeated && !this.place) this.seats.queue(this, hasRunningTasks);
  }

  whenSeated(action: () => void): Cancel {
    this.deferred.add(action);
    this.want(false);
    return () => this.deferred.delete(action);
  }

  rest(): void {
    if (!this.isResting) this.seats.release(this, "resting");
  }

  /** Releases the slot. Unless the run has finished, its tasks may continue in another process. */
  leave(hasSettled = false): void {
    this.seats.release(this, hasSettled ? "settled" : "given up");
  }

  runDeferred(): void {
    for (const action of this.deferred) if (this.deferred.delete(action)) action();
  }
}

export interface SeatsOptions {
  /** Returns a graph's current limit, given the limit in the run's definition. */
  readonly limitOf?: ((graph: string, own: number | undefined) => number | undefined) | undefined;
  /** Called when a run of a backfill starts to only wait. */
  readonly onRest?: ((graph: string, backfill: string) => void) | undefined;
  /** Without permits, the limit counts only this process's runs. */
  readonly permits?: RunPermits | undefined;
}

export class Seats {
  private readonly tables = new Map<string, Table>();
  private readonly seatedOf = new Map<string, number>();
  private readonly restingOf = new Map<string, number>();
  private arrivals = 0;
  private holds = 0;

  constructor(private readonly options: SeatsOptions = {}) {}

  /** Returns how many runs of a backfill only wait for a retry or a sensor. */
  resting(graph: string, backfill: string): number {
    return this.restingOf.get(`${graph} ${backfill}`) ?? 0;
  }

  /** Grants no slot in a graph, or in any, until `gather` ends, so that runs which start together are ranked. */
  async holdFor(graph: string | undefined, gather: () => Promise<unknown>): Promise<void> {
    const hold = (change: number): void => {
      if (graph === undefined) this.holds += change;
      else this.tableOf(graph).holds += change;
    };
    hold(1);
    try {
      await gather();
    } finally {
      hold(-1);
      for (const each of graph === undefined ? this.tables.keys() : [graph]) this.review(each);
    }
  }

  rejoin(seat: Seat, party: Party): void {
    const { isSeated } = seat;
    this.clear(seat);
    seat.party = party;
    if (isSeated) {
      this.sit(seat, party);
      this.takePermit(seat, party, true);
    }
    this.review(party.graph);
  }

  queue(seat: Seat, hasRunningTasks: boolean): void {
    const { party } = seat;
    if (!party) return;
    this.clear(seat);
    const rank = (hasRunningTasks ? 0 : 4) + (party.backfill ? 2 : 0) + (seat.hasSat ? 0 : 1);
    seat.place = { seat, party, rank, arrival: this.arrivals++ };
    this.tableOf(party.graph).line.push(seat.place);
    this.review(party.graph);
  }

  release(seat: Seat, why: "resting" | "settled" | "given up"): void {
    const { party } = seat;
    if (!party) return;
    this.clear(seat);
    seat.returnPermit?.(why === "given up");
    seat.returnPermit = undefined;
    seat.awaitsPermit = false;
    seat.isResting = why === "resting";
    if (seat.isResting) count(this.restingOf, restingKey(party), 1);
    this.review(party.graph);
    if (!seat.isResting) return;
    seat.onResting?.(true);
    if (party.backfill) this.options.onRest?.(party.graph, party.backfill.id);
  }

  /** Applies a graph's new limit, against which the runs that already hold slots count too. */
  limitChanged(graph: string): void {
    for (const seat of this.tables.get(graph)?.seated ?? []) if (seat.party) this.takePermit(seat, seat.party, true);
    this.review(graph);
  }

  /** Grants slots to as many queued runs as the limits allow. */
  private review(graph: string): void {
    const table = this.tables.get(graph);
    if (!table || table.holds + this.holds > 0) return;
    const passedOver: Place[] = [];
    for (let place = table.line.peek(); place; place = table.line.peek()) {
      const { seat, party } = place;
      const isVoid = seat.place !== place;
      if (!isVoid && table.seated.size >= this.limitOf(party)) break;
      table.line.pop();
      if (isVoid) continue;
      const { id = "", max_active = Infinity } = party.backfill ?? {};
      if ((this.seatedOf.get(id) ?? 0) >= max_active) passedOver.push(place);
      else {
        this.sit(seat, party);
        this.takePermit(seat, party, false);
        if (seat.mayOffer) seat.runDeferred();
      }
    }
    for (const place of passedOver) table.line.push(place);
  }

  private limitOf({ graph, maxActiveRuns }: Party): number {
    const { limitOf } = this.options;
    return (limitOf ? limitOf(graph, maxActiveRuns) : maxActiveRuns) ?? Infinity;
  }

  private takePermit(seat: Seat, party: Party, isAtWork: boolean): void {
    const { permits } = this.options;
    if (!permits || seat.returnPermit || this.limitOf(party) === Infinity) return;
    const onGranted = (): void => {
      seat.awaitsPermit = false;
      seat.runDeferred();
    };
    seat.awaitsPermit = !isAtWork;
    seat.returnPermit = permits.request(party.graph, {
      runId: party.id,
      limit: () => this.limitOf(seat.party ?? party),
      onGranted: isAtWork ? undefined : onGranted,
    });
  }

  private tableOf(graph: string): Table {
    const table = this.tables.get(graph) ?? { seated: new Set(), holds: 0, line: new Heap(comesFirst) };
    this.tables.set(graph, table);
    return table;
  }

  private sit(seat: Seat, party: Party): void {
    seat.place = undefined;
    seat.isSeated = true;
    seat.hasSat = true;
    this.tableOf(party.graph).seated.add(seat);
    count(this.seatedOf, party.backfill?.id, 1);
  }

  private clear(seat: Seat): void {
    const { party } = seat;
    if (party && seat.isSeated) {
      this.tableOf(party.graph).seated.delete(seat);
      count(this.seatedOf, party.backfill?.id, -1);
    }
    if (party && seat.isResting) {
      count(this.restingOf, restingKey(party), -1);
      seat.onResting?.(false);
    }
    seat.place = undefined;
    seat.isSeated = false;
    seat.isResting = false;
  }
}

/** Includes the graph, because the runs that triggers start share one backfill id across graphs. */
const restingKey = ({ graph, backfill }: Party): string | undefined => backfill && `${graph} ${backfill.id}`;

function count(counts: Map<string, number>, key: string | undefined, change: number): void {
  if (key === undefined) return;
  const total = (counts.get(key) ?? 0) + change;
  if (total === 0) counts.delete(key);
  else counts.set(key, total);
}
