import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";

/** What comes with an offer from a scheduler in the same process. */
export interface OfferOrigin {
  /** The view in which the task is ready. Its claim counts only if the results in that view are stored. */
  readonly view: RunView;
  /** Called if the worker does not claim the task. */
  decline(): void;
}

/** A worker, as the scheduler in its own process sees it. */
export interface LocalWorker {
  /** Called when a queue's pools may have room again. */
  onRoom: ((queue: string) => void) | undefined;
  /** With `mayClaimEarly`, there is also room for a task that will soon get a slot. */
  hasRoom(queue: string, mayClaimEarly: boolean): boolean;
  /** Gives a slot to a task. If nothing has to be read first, the claim is written in the present turn. */
  take(queue: string, offer: Offer | Promise<Offer | undefined>, origin: OfferOrigin): void;
}
