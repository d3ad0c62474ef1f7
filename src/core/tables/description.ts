// A table is immutable Parquet, and an output holds a small description of it. So the output of a node with several
// assets or members may hold several, and whatever keeps or repeats an output does the same for its tables.

import { canonicalJson, type Json, jsonArray, jsonItems, jsonMembers, jsonObject } from "../../util/json/text.js";

export interface Column {
  readonly name: string;
  /** DuckDB's name for the type. */
  readonly type: string;
}

export interface CombinedColumn extends Column {
  /** The column's name in the files, if it had to give that name up to a label. */
  readonly stored?: string;
  /** Set if some files have it without values, and as another type. */
  readonly mixed?: true;
}

export interface TableShape {
  readonly rows: number;
  readonly bytes: number;
  readonly columns: readonly Column[];
  /** The columns of text or floating-point numbers that have only nulls, so that their type may be a guess. */
  readonly blank?: readonly string[];
  /** The columns of integers that may have one which a `DOUBLE` would round. */
  readonly large?: readonly string[];
  /** The Python library whose value the table was, which a parameter without an annotation gets back. */
  readonly from?: "pandas" | "polars" | "arrow" | "duckdb";
}

export interface TableFile {
  /** The file's name among the store's tables: `RUN/EPOCH.….parquet`. */
  readonly file: string;
  readonly bytes: number;
  readonly sha256: string;
}

/** What a file adds to each of its rows, in a table that spans partitions or keys. */
export interface PartLabels {
  /** The value of `_partition`, as an ISO date or time. */
  readonly partition?: string;
  readonly key?: string;
}

interface Identified {
  /** Identifies the schema and the rows. A table that is identical to the one that it replaces keeps that one's id. */
  readonly $table: string;
}

/** The table that a task made. */
export interface StoredTable extends Identified, TableShape, TableFile {
  /** Set if the order of the rows means nothing, so that its id does not stand for one. */
  readonly unordered?: true;
}

/** Several tables as one. `origin` names a part in messages. */
export interface CombinedTable extends Identified, TableShape {
  readonly columns: readonly CombinedColumn[];
  readonly parts: readonly (TableFile & PartLabels & { readonly origin: string })[];
}

export type Table = StoredTable | CombinedTable;

/** A table as a task gets it, with its files on this machine. */
export interface LocalTable extends Identified, TableShape {
  readonly columns: readonly CombinedColumn[];
  readonly parts: readonly (PartLabels & { readonly path: string })[];
}

/** A file that a task has written. Its output has `{"$table": N}` where the description of the Nth one belongs. */
export interface StagedTable extends Pick<TableShape, "from"> {
  readonly path: string;
  /** True if the order of the rows means nothing. */
  readonly isUnordered?: boolean;
  /** True if the file is the user's, which must be copied and not moved. */
  readonly isBorrowed?: boolean;
  /** True if it is a part of a table that has been searched for secrets. */
  readonly isSearched?: boolean;
}

/** What to do about a table where a list is needed. */
export const listHint = 'a query gives a list with output = "json"';

export const partitionColumn = "_partition";
export const keyColumn = "_key";

/** Canonical JSON sorts `$table` first, and a string would have the quotes escaped. */
const marker = '{"$table":';
const described = /^\{"\$table":"[0-9a-f]{32}"/;
const staged = /^\{"\$table":(\d+)\}$/;

export const mayHoldTables = (output: string | undefined): boolean => output?.includes(marker) === true;

export const isTableText = (output: string): boolean => described.test(output);

export const stagedMark = (position: number): Json => `${marker}${position}}` as Json;

export const stagedPosition = (output: Json): number | undefined => {
  const digits = staged.exec(output)?.[1];
  return digits === undefined ? undefined : Number(digits);
};

export const textOfTable = (table: object): Json => canonicalJson(JSON.stringify(table));

/** The keys and positions that lead to a table within an output. */
export type OutputPath = readonly (string | number)[];

/** Replaces each table in an output, or the mark of one, with what `change` returns for its text. */
export function mapTables(output: Json, change: (text: Json, path: OutputPath) => Json, path: OutputPath = []): Json {
  if (!mayHoldTables(output)) return output;
  if (isTableText(output) || staged.test(output)) return change(output, path);
  if (output[0] === "[")
    return jsonArray(Array.from(jsonItems(output), (item, at) => mapTables(item, change, [...path, at])));
  return jsonObject(Array.from(jsonMembers(output), ([key, value]) => [key, mapTables(value, change, [...path, key])]));
}

/** Lists the tables anywhere in an output. */
export function tablesIn<Found = Table>(output: Json | undefined): { table: Found; path: OutputPath }[] {
  const found: { table: Found; path: OutputPath }[] = [];
  if (output === undefined) return found;
  mapTables(output, (text, path) => {
    if (isTableText(text)) found.push({ table: JSON.parse(text), path });
    return text;
  });
  return found;
}

/** Returns the tables that an asset's output consists of: one, or those of its members. Any other output has none. */
export function tablesOfAsset<Found = Table>(output: Json): Found[] {
  if (!mayHoldTables(output)) return [];
  const items = (output[0] === "[" ? [...jsonItems(output)] : [output]).filter((item) => item !== "null");
  return items.every(isTableText) ? items.map((text) => JSON.parse(text)) : [];
}

export const filesOf = (table: Table): readonly TableFile[] => ("parts" in table ? table.parts : [table]);

/** Checks whether an output is only tables, which then say all that a consumer can get from it. */
export function isOnlyTables(output: Json | undefined): boolean {
  if (output === undefined || !mayHoldTables(output)) return false;
  if (isTableText(output)) return true;
  const values = output[0] === "[" ? [...jsonItems(output)] : Array.from(jsonMembers(output), ([, value]) => value);
  return values.every((value) => value === "null" || isOnlyTables(value));
}

/** Reduces each table in an output to its id, which leaves out where it lies. */
export const withTableIds = (output: Json): Json =>
  mapTables(output, (text) => (isTableText(text) ? (text.slice(marker.length, marker.length + 34) as Json) : text));

/** Lists the files of the tables in an output. `mark` takes any output, so what only looks like a table is left out. */
export const storedFilesIn = (output: Json | undefined): TableFile[] =>
  tablesIn<Partial<TableFile>>(output).flatMap(({ table: { file, bytes, sha256 } }) =>
    typeof file === "string" && /^\w+\/\w[\w.-]*$/.test(file) && typeof bytes === "number" && typeof sha256 === "string"
      ? { file, bytes, sha256 }
      : [],
  );
