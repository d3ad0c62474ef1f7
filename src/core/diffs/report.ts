// What a branch would change in production, as the command and the API report it.

import type { ColumnChanges } from "../tables/column-changes.js";
import type { Column } from "../tables/description.js";

/** A row that was removed, added or changed. Each cell is text of up to 200 characters, or null. */
export interface SampleRow {
  /** A cell for each of the earlier columns. Absent if the row was added. */
  readonly before: readonly (string | null)[] | undefined;
  /** A cell for each of the later columns. Absent if the row was removed. */
  readonly after: readonly (string | null)[] | undefined;
}

/** How the rows of two tables differ, in the columns that both have. */
export interface RowChanges {
  readonly rows_added: number;
  readonly rows_removed: number;
  /** The columns that identify a row, if `unique` names some and both tables have them. */
  readonly key?: readonly string[];
  /** With a key: the rows that have other values. They count neither as added nor as removed. */
  readonly rows_changed?: number;
  /** With a key: how many of the changed rows differ in each column. */
  readonly changes_by_column?: readonly { readonly name: string; readonly rows: number }[];
  /** Set if the rows are the same, but in another order, and their order means something. */
  readonly rows_reordered?: true;
  /** The first three rows that were changed, removed and added. */
  readonly sample: readonly SampleRow[];
}

export interface TableDiff {
  readonly rows_before: number;
  readonly rows_after: number;
  /** Empty if production has no table. */
  readonly columns_before: readonly Column[];
  /** Empty if the branch has no table. */
  readonly columns_after: readonly Column[];
  /** Absent unless both have a table. */
  readonly columns: ColumnChanges | undefined;
  /** Set if the columns that both have are in another order. */
  readonly columns_reordered: true | undefined;
  /** Absent if the rows could not be compared. */
  readonly rows: RowChanges | undefined;
}

export interface ValueChange {
  /** The place, as in `output.totals[2]`. */
  readonly path: string;
  /** JSON, cut to 200 characters. Absent if the value was added. */
  readonly before: string | undefined;
  /** Absent if the value was removed. */
  readonly after: string | undefined;
}

export interface PartitionDiff {
  readonly partition: string;
  /** `new` if production has no data there. The last three say how the branch's task ended without data. */
  readonly change: "new" | "changed" | "failed" | "cancelled" | "skipped";
  /** The task's error, or why the rows could not be compared. */
  readonly error?: string;
  readonly table?: TableDiff;
  /** For an output that is not a table: at how many places it differs. */
  readonly values_changed?: number;
  /** The first 20 of those. */
  readonly values?: readonly ValueChange[];
}

export interface FailedCheck {
  readonly check: string;
  readonly partition: string;
  readonly severity: "error" | "warn";
  readonly error: string | undefined;
  /** True if it has failed in production too. */
  readonly fails_in_production: boolean;
}

/** The nodes of another graph that depend on an asset. */
export interface DownstreamNodes {
  readonly graph: string;
  readonly assets: readonly string[];
  /** Its task nodes. */
  readonly tasks: readonly string[];
}

export interface AssetDiff {
  readonly asset: string;
  readonly graph: string;
  /** `new` and `removed` compare the definitions. An asset that is the `same` is listed for its name or its checks. */
  readonly change: "new" | "removed" | "changed" | "same";
  /** The name that production has, if it is another. */
  readonly renamed_from: string | undefined;
  /** The partitions that differ, in order. */
  readonly partitions: readonly PartitionDiff[];
  /** How many more may differ, which a limit has left out. */
  readonly partitions_left_out: number;
  /** How many of the branch's partitions are as in production. */
  readonly partitions_same: number;
  readonly failed_checks: readonly FailedCheck[];
  readonly downstream: readonly DownstreamNodes[];
}

export interface BranchDiff {
  readonly branch: string;
  /** The only asset that was compared, if one was asked for. */
  readonly asset?: string | undefined;
  /** If true, what differs was not adopted, or has changed in production since. */
  readonly promoted: boolean;
  /** How many of the branch's results were made from inputs that have been replaced since. */
  readonly outdated: number;
  /** The assets that differ or whose checks fail, with each after its upstreams. */
  readonly assets: readonly AssetDiff[];
  /** The assets that the branch has made again, with the same data as production's. */
  readonly same: readonly string[];
}
