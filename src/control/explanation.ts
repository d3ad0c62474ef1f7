// What `why` gives. These shapes are its JSON.
import type { RunName } from "../model/records.js";
import type { NodeState } from "../model/statuses.js";

/** The words of a command, after `freshet`. */
export type Words = readonly string[];

export interface Finding extends RunName {
  readonly node: string;
  readonly state: NodeState | "missing" | "stale";
  /** Follows the node's name, to make a sentence. */
  readonly reason: string;
  readonly log: readonly string[];
}

export interface Cause extends Finding {
  /** The nodes between the one that was asked about and this one. */
  readonly through: readonly string[];
}

export interface Explanation extends Finding {
  readonly causes: readonly Cause[];
  readonly mend: readonly Words[];
  /** Where a change of code is the cause: the command that keeps the result instead. */
  readonly accept?: Words | undefined;
}
