// Carries out steps. Each action is tied to the revision of the task state that it was decided from. So it is done
// once, is dropped when the state changes, and is harmless if another process acted first.

import { backfillOf } from "../model/backfill.js";
import type { Background } from "../model/background.js";
import type { Budget } from "../model/budget.js";
import { BusyMap } from "../model/busy-map.js";
import { ended, failedOutcome, progressOf } from "../model/claims.js";
import type { Node } from "../model/graph.js";
import type { Claim, Places, Progress } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Offer } from "../model/task.js";
import type { Cancel, World } from "../model/world.js";
import { advanceClaim, claimKey, type TaskRef } from "../records/endings.js";
import type { RunFeed } from "../records/feed.js";
import type { Records } from "../records/records.js";
import type { StateKeys } from "../records/state-keys.js";
import { LostError } from "../store/store.js";
import type { Liveness } from "./liveness.js";
import type { Offers } from "./offers.js";
import type { Seat } from "./seats.js";
import type { OfferStep } from "./steps.js";
import type { Submissions } from "./submissions.js";

/** The services that all runs of one scheduler share. */
export interface Services {
  readonly records: Records;
  readonly world: World;
  readonly offers: Offers;
  readonly liveness: Liveness;
  readonly feed: RunFeed;
  readonly stateKeys: StateKeys;
  readonly submissions: Submissions;
  readonly sourceLooks: Budget;
  readonly background: Pick<Background, "run">;
  readonly countsLosses: boolean;
  /** Tasks may run on other machines. */
  readonly isFleet: boolean;
}

export type OfferInputs = Pick<Offer, "upstreams" | "item">;

export interface OfferDetail {
  /** Returns the task's inputs. Called when the task is offered, which may be long after it became ready. */
  inputs(): OfferInputs | Promise<OfferInputs>;
  readonly age?: number;
  /** Called when the task joins the ready tasks. Returns a function to call when it leaves them. */
  readonly onReady?: () => () => void;
}

interface Pending {
  readonly kind: string;
  readonly revision: number;
  cancel: Cancel | undefined;
}

/** Puts a backfill's tasks below those of any `priority`. */
const backfillHandicap = 1e9;
/** Puts a graph with partition keys, whose tick may start thousands of runs, behind others of equal `priority`. */
const keysHandicap = 0.5;

export class Actions {
  private pending = new BusyMap<string, Pending>();
  /** How many pending actions only wait for a time, a State key or a source. */
  private waits = 0;

  constructor(
    private readonly services: Services,
    private readonly view: RunView,
    private readonly seat: Seat,
  ) {}

  get isWorking(): boolean {
    return this.pending.size > this.waits;
  }

  /** Counts one action as only waiting. Returns a function that undoes this. */
  idle(): Cancel {
    this.waits++;
    return () => void this.waits--;
  }

  task(node: Node, member?: number): TaskRef {
    return { run: this.view.ref, node, member };
  }

  /** Starts an action, unless one of this kind was already started for the task state's current revision. */
  once(task: TaskRef, kind: string, start: (revision: number) => Cancel | undefined): void {
    const id = claimKey(task);
    const revision = this.view.claimOf(task.node, task.member)?.revision ?? 0;
    const earlier = this.pending.get(id);
    if (earlier?.kind === kind && earlier.revision === revision) return;
    const pending: Pending = { kind, revision, cancel: undefined };
    this.pending.set(id, pending);
    earlier?.cancel?.();
    pending.cancel = start(revision);
  }

  drop(task: TaskRef): void {
    this.pending.take(claimKey(task))?.cancel?.();
  }

  dropAll(): void {
    const all = this.pending.values();
    this.pending = new BusyMap();
    for (const { cancel } of all) cancel?.();
  }

  write(task: TaskRef, kind: string, claim: () => Claim | Promise<Claim>): void {
    const { records, background } = this.services;
    this.once(task, kind, (revision) => {
      background.run((async () => advanceClaim(records, task, revision, await claim()))());
      return undefined;
    });
  }

  offer(task: TaskRef, places: Places, step: OfferStep, detail: () => OfferDetail): void {
    const { clock } = this.services.world;
    this.once(task, "offer", (revision) => {
      const waitMs = (step.notBeforeMs ?? 0) - clock.now();
      if (waitMs <= 0) return this.enqueue(task, places, step, revision, detail());
      const go = (): void => {
        cancel();
        cancel = this.enqueue(task, places, step, revision, detail());
      };
      const waits = [this.idle(), clock.after(waitMs, go), step.wake && this.services.stateKeys.whenSet(step.wake, go)];
      let cancel = (): void => {
        for (const end of waits) end?.();
      };
      return () => cancel();
    });
  }

  /** Fails a node whose inputs are lost. A member's inputs belong to its node, so the node fails then too. */
  private inputsFailed(task: TaskRef, progress: Progress, error: unknown): void {
    if (!(error instanceof LostError)) throw error;
    // An operation may have replaced the inputs meanwhile.
    if (!this.pending.get(claimKey(task))) return;
    const own = progressOf(this.view.openClaimOf(task.node) ?? progress, this.view.run.epoch);
    const failure = failedOutcome(`its inputs cannot be read: ${error.message}`, this.services.world.clock.now());
    this.write(this.task(task.node), "fail", () => ended(own, failure));
  }

  private enqueue(task: TaskRef, places: Places, step: OfferStep, revision: number, detail: OfferDetail): Cancel {
    const { offers, background } = this.services;
    const { run, node, member } = task;
    const { progress, resumes } = step;
    const { age = offers.nextAge(), onReady } = detail;
    const offerWith = ({ upstreams, item }: OfferInputs): Offer => ({
      run,
      places,
      node: node.name,
      member,
      revision,
      progress,
      resumes,
      upstreams,
      item,
    });
    const offer = (): Offer | Promise<Offer | undefined> => {
      const inputs = detail.inputs();
      if (!(inputs instanceof Promise)) return offerWith(inputs);
      background.run(inputs.catch((error) => this.inputsFailed(task, progress, error)));
      return inputs.then(offerWith, () => undefined);
    };
    const priority =
      node.priority - (backfillOf(this.view.run) ? backfillHandicap : 0) - (this.view.graph.keying ? keysHandicap : 0);
    const ticket = { id: claimKey(task), pool: node.pool, priority, age, offer, onLeave: onReady?.() };
    if (this.seat.mayOffer) return offers.add(ticket);
    let withdraw: Cancel | undefined;
    const stopWaiting = this.seat.whenSeated(() => {
      withdraw = offers.add(ticket);
    });
    return () => {
      stopWaiting();
      (withdraw ?? ticket.onLeave)?.();
    };
  }
}
