// Records about what tasks left behind: results, which never change, and the heads that say which of them count.
import type { Outcome } from "./tasks.js";

/** Names one result for good: `RUN.NODE.RERUN`, then `.AMENDMENT` after an `accept`, then `.ASSET` for a `part`. */
export type ResultId = string & { readonly brand: "ResultId" };

/** Records that somebody declared a result valid for a definition's code. */
export interface AcceptanceRecord {
  readonly by: string;
  readonly at_ms: number;
  readonly definition: string;
}

/** A result: the outcome of one of a node's tasks. It is immutable, and lies in a head or under its id. */
export interface NodeRecord extends Outcome {
  /** The task's id, under swale's name for it. */
  readonly run_id: string;
  readonly definition: string;
  readonly rerun: number;
  readonly output_omitted?: true;
  /** The `id` of the run that this record counts for. */
  readonly run: string;
  readonly node: string;
  readonly epoch: number;
  readonly attempts: number;
  readonly started_at_ms?: number;
  /** The asset that the node checks, if it is a check. */
  readonly checks?: string;
  /** Set on the result of one asset of a node with several. */
  readonly part?: true;
  readonly members?: number;
  /** How many results `accept` has made from this task's, this one included. */
  readonly amendment?: number;
}

/** A result that is a success with data. */
export interface Materialization extends NodeRecord {
  readonly status: "succeeded";
  readonly skipped?: undefined;
}

/** Points at a result that a head has moved off. It repeats the result's time, so that freshness takes one read. */
export interface ResultPointer extends Pick<Outcome, "terminated_at_ms"> {
  readonly id: ResultId;
}

/**
 * The head of an asset in a partition, or of a task node in a run. It holds the latest result inline, as swale's record,
 * and moves only by compare-and-set.
 */
export interface Head extends NodeRecord {
  /** The last materialization, if the latest result is a skip, a failure or a cancel. */
  readonly last_good?: ResultPointer;
  /** The failure that only cancels have followed, if the latest result is a cancel. */
  readonly last_failure?: ResultPointer;
}
