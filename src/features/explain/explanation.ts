// The shapes of the JSON that `why` prints.
import type { RunName } from "../../core/records/records.js";
import type { NodeState } from "../../core/statuses.js";

/** The arguments of a `freshet` command. */
export type CommandArgs = readonly string[];

export interface Finding extends RunName {
  readonly node: string;
  readonly state: NodeState | "missing" | "stale";
  /** The rest of a sentence that begins with the node's name. */
  readonly reason: string;
  readonly log: readonly string[];
}

export interface RootCause extends Finding {
  /** The nodes between the one that was asked about and this one. */
  readonly through: readonly string[];
}

export interface Explanation extends Finding {
  readonly causes: readonly RootCause[];
  readonly mend: readonly CommandArgs[];
  /** The command that keeps the result instead, if a change of code is the cause. */
  readonly accept?: CommandArgs | undefined;
}
