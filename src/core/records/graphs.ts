// Records about a published graph: its schedule, partition keys and backfills.

import type { Vars } from "../graph/vars.js";
import type { Weekday } from "../partitions/calendar.js";
import type { PartitionKind } from "../partitions/partition.js";
import type { RunState } from "../statuses.js";
import type { DeclaredPool } from "./deployment.js";
import type { NamePairs } from "./names.js";
import type { Directories } from "./records.js";

/** A copy of the schedule in the graph's record, so that a daemon need not read a thousand definitions at its start. */
export interface ScheduleRecord {
  readonly cron: string;
  readonly timezone: string;
  readonly partition: PartitionKind;
  readonly days?: readonly Weekday[];
  readonly except?: readonly string[];
  readonly week_start?: Weekday;
  readonly start?: string;
  readonly catchup_ms?: number;
  /** Set if a tick runs the partition that is still open. */
  readonly current?: true;
  /** When this schedule was published or resumed. Only `catchup` reaches further back. */
  readonly since_ms: number;
  /** The latest spans before `since_ms` in which the graph had a schedule and was not paused, oldest first. */
  readonly earlier?: readonly (readonly [fromMs: number, toMs: number])[];
  /** The time from which a tick that left no run counts as missed. */
  readonly expected_from_ms: number;
}

export interface GraphRecord extends Directories {
  readonly definition: string;
  readonly adopted_at_ms: number;
  /** The command that published it. `forced_dev` means that `dev` replaced `publish`. */
  readonly published_by: "publish" | "dev" | "forced_dev" | "unknown";
  readonly schedule?: ScheduleRecord;
  readonly max_active_runs?: number;
  readonly pools?: readonly DeclaredPool[];
  /** Set if the graph has sources or keys. `followed` means that a daemon acts on them, for `trigger` or `refresh`. */
  readonly sources?: "read" | "followed";
  /** Set if the graph has alerts. `timed` means that they need a timer, for `fresh_within`. */
  readonly alerts?: "runs" | "timed";
  readonly paused?: { readonly at_ms: number; readonly by: string };
}

/** A graph's rename. Without `from`, it is a new graph whose name could not be its id, or it only notes `skipped`. */
export interface NameChange {
  readonly id: string;
  readonly from?: string;
  readonly to: string;
  /** A `renamed_from` that found no graph, as in a new store. It does not apply to a later graph of that name. */
  readonly skipped?: string;
  /** The graph's definition before the rename, by which a copy of its old file is recognised. */
  readonly definition?: string;
}

/** All changes of graphs' names, oldest first. The list only grows. */
export interface GraphNamesRecord {
  readonly changes: readonly NameChange[];
}

/** The last tick that a daemon applied for a graph. With `trigger = "keys"`, the time of the last list that it followed. */
export interface CursorRecord {
  readonly fired_at_ms: number;
}

export interface OwnerRecord {
  readonly graph: string;
}

export interface BackfillRecord {
  readonly graph: string;
  readonly from: string;
  readonly to: string;
  readonly newest_first?: boolean;
  readonly failed?: boolean;
  readonly stale?: boolean;
  readonly all?: boolean;
  readonly only?: readonly string[];
  readonly rerun?: readonly string[];
  /** The ids of the nodes in `only` and `rerun`, where they differ from those names. */
  readonly node_ids?: NamePairs;
  readonly max_active?: number;
  readonly vars?: Vars;
  /** The partition keys to run. The default is all of the graph's. */
  readonly keys?: readonly string[];
  readonly by: string;
  readonly requested_at_ms: number;
  readonly state: Exclude<RunState, "expired">;
  readonly settled_at_ms?: number;
  readonly error?: string;
  /** How many runs it planned when it was requested. */
  readonly planned: number;
  /** The next partition to check. It is absent once all have been checked. */
  readonly next?: string;
  /** The partitions whose runs it has started and not yet seen finish. */
  readonly open: readonly string[];
  readonly settled: Readonly<Record<"complete" | "failed" | "cancelled", number>>;
}

/** The partition keys that have, or are about to get, a run for one period. */
export interface KeysRecord {
  readonly keys: readonly string[];
  /** True if all of the graph's keys were requested, so that a key added later is not awaited. */
  readonly whole: boolean;
  /** How often a key was forgotten. When this rises, a daemon checks the period's readers again. */
  readonly dropped?: number;
}

/** A tick that waits for its partition's run to finish. */
export interface WaitingRecord {
  readonly at_ms: number;
}
