// The requests that a worker sends to its SQL process, and what each returns.

import type { RowChanges } from "../../core/diffs/report.js";
import type { BoundValue, QueryFacts } from "../../core/sql/query.js";
import type { FileAccess } from "../../core/staleness/trace.js";
import type { Column, LocalTable } from "../../core/tables/description.js";
import type { FoundText, Sealed, SealRequest, SplitPlan, SplitRequest } from "../../core/tables/ports.js";
import type { Template } from "../../core/templates/parse.js";
import type { Json } from "../../util/json/text.js";

/** A table that a query reads: Parquet files, or the JSON of an input that is a list of objects. */
export type QueryInput = { readonly name: string } & (
  | { readonly table: LocalTable }
  | { readonly json: Json; readonly isEmpty?: boolean }
);

export interface QueryRequest {
  readonly query: Template;
  readonly values: readonly BoundValue[];
  readonly inputs: readonly QueryInput[];
  readonly timezone: string;
  /** False for hours and minutes, whose bounds do not depend on the zone. */
  readonly isOfDays: boolean;
  readonly readsFiles: boolean;
  /** The Parquet file to write. Without it or `asJson` the query is a check, whose rows are counted. */
  readonly target?: string;
  readonly asJson?: { readonly isOrdered: boolean };
  /** Set for a batch, whose rows go to the plan's targets instead. */
  readonly split?: SplitPlan & { readonly isUnordered: boolean };
}

export interface QueryResult {
  /** The files outside freshet's keeping that the query read. */
  readonly accesses: readonly FileAccess[];
  /** For a batch: see `Trace`. */
  readonly datedBy?: string;
  /** With `asJson`: the rows. */
  readonly json?: Json;
  /** For a batch: the refused text that kept its rows from being written. */
  readonly refused?: FoundText;
  /** For a check: how many rows it found, and the first few as text, after a row of column names. */
  readonly found?: { readonly rows: number; readonly sample: readonly (readonly string[])[] };
}

/** A query to bind against empty tables, to learn its columns without running it. */
export interface BindRequest extends Pick<QueryRequest, "query" | "values"> {
  readonly tables: readonly (readonly [name: string, columns: readonly Column[]])[];
}

export interface ProfileRequest {
  readonly table: LocalTable;
  readonly timezone: string;
}

export interface ColumnStatistics {
  readonly name: string;
  readonly nulls: number;
  /** How many different values there are. For a table of more than a million cells, it is an estimate. */
  readonly distinct: number;
  /** As text of up to 200 characters, for a type that has an order. */
  readonly min?: string;
  readonly max?: string;
  /** To six digits, for numbers. */
  readonly mean?: string;
}

/** One side of a comparison. A side that has no table has no columns. */
export type ComparedTable = Pick<LocalTable, "rows" | "columns" | "parts">;

/** How much of each cell a comparison's sample has. It is more than is shown, so that a late change can be found. */
export const sampledCharacters = 24_000;

export interface CompareRequest {
  readonly before: ComparedTable;
  readonly after: ComparedTable;
  /** The columns that identify a row, if any do. */
  readonly key: readonly string[];
  /** True if the order of the rows means something. */
  readonly isOrdered: boolean;
  readonly timezone: string;
}

export interface Operations {
  parse(texts: readonly string[]): QueryFacts[];
  bind(request: BindRequest): Column[];
  query(request: QueryRequest): QueryResult;
  sample(request: ProfileRequest): (string | null)[][];
  statistics(request: ProfileRequest): ColumnStatistics[];
  compare(request: CompareRequest): RowChanges;
  seal(request: SealRequest): Sealed;
  split(request: SplitRequest): FoundText | null;
  merge(request: { readonly table: LocalTable; readonly target: string }): null;
}

export interface SqlFailure {
  readonly message: string;
  /** DuckDB's type of error, such as `Binder` or `IO`. It is `Task` for freshet's own, and `Process` if DuckDB died. */
  readonly type: string;
  readonly subtype?: string;
  /** The place in the written query. */
  readonly offset?: number;
}

export type SqlRequest =
  | { readonly id: number; readonly operation: keyof Operations; readonly argument: unknown }
  | { readonly id: number; readonly operation: "stop" };

export type SqlResponse = { readonly id: number } & ({ readonly value: unknown } | { readonly failure: SqlFailure });
