// Joins the tables of several partitions, keys or members into one.

import { getOrCreate } from "../../util/collections/get-or-create.js";
import { TaskError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { quote } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { boundsOf, type Partitioning } from "../partitions/partition.js";
import { partitionKeyOf, timeOf } from "../partitions/partition-keys.js";
import { sha256 } from "../runs/ids.js";
import { digitsMax } from "../sql/numbers.js";
import {
  type Column,
  type CombinedColumn,
  type CombinedTable,
  keyColumn,
  type PartLabels,
  partitionColumn,
  type StoredTable,
  type TableShape,
  tablesOfAsset,
  textOfTable,
} from "./description.js";
import { givesWay, guessRank, integers, isWholeAndDouble, type SeenColumn } from "./guessed-types.js";

/** The type of a column that has only nulls, which fits any other. */
export const nullType = '"NULL"';

/** Returns a type that holds every value of two types exactly. */
export function commonType(a: string, b: string): string | undefined {
  if (a === b || b === nullType) return a;
  if (a === nullType) return b;
  if (a.endsWith("[]") && b.endsWith("[]")) return commonType(a.slice(0, -2), b.slice(0, -2))?.concat("[]");
  // JavaScript's numbers are stored as INTEGER in a partition where all of them happen to be whole.
  if ([a, b].includes("DOUBLE") && [a, b].includes("INTEGER")) return "DOUBLE";
  const [first, second] = [integers.indexOf(a), integers.indexOf(b)];
  return first === -1 || second === -1 ? commonDecimal(a, b) : integers[Math.max(first, second)];
}

/** Python's decimals get the digits that their values need, which differ from one partition to the next. */
function commonDecimal(a: string, b: string): string | undefined {
  const [first, second] = [a, b].map((type) => /^DECIMAL\((\d+),(\d+)\)$/.exec(type));
  if (!first || !second) return undefined;
  const scale = Math.max(Number(first[2]), Number(second[2]));
  const digits = scale + Math.max(Number(first[1]) - Number(first[2]), Number(second[1]) - Number(second[2]));
  return digits > digitsMax ? undefined : `DECIMAL(${digits},${scale})`;
}

function clash(name: string, was: string, now: string, advice: string): TaskError {
  return new TaskError(`the column ${quote(name)} is ${was}, but ${now}${advice}`);
}

/** @throws TaskError if no type holds all of a column's values. */
function mergeTypes(name: string, seen: readonly SeenColumn[]): string {
  const large = seen.find(({ isLarge }) => isLarge);
  let known = { type: nullType, origin: "" };
  for (const each of seen.toSorted((a, b) => guessRank(a) - guessRank(b))) {
    if (givesWay(each, known.type)) continue;
    const areNumbers = isWholeAndDouble(known.type, each.type);
    const type = commonType(known.type, each.type) ?? (areNumbers && !large ? "DOUBLE" : undefined);
    if (type === undefined) {
      const [was, now] = areNumbers && large ? [large, each.type === "DOUBLE" ? each : known] : [known, each];
      const advice = `${areNumbers ? ", which would round its integers" : ""}; give the column one type, and make them again`;
      throw clash(name, `of the type ${was.type} in ${was.origin}`, `${now.type} in ${now.origin}`, advice);
    }
    if (type !== known.type) known = { type, origin: each.origin };
  }
  return known.type;
}

/** Returns the columns of all tables, in the order in which they appear. @throws TaskError if two types clash. */
export function mergeColumns(
  tables: Iterable<readonly [origin: string, table: Pick<TableShape, "columns" | "blank" | "large">]>,
): CombinedColumn[] {
  const merged = new Map<string, { name: string; origin: string; seen: SeenColumn[] }>();
  for (const [origin, { columns, blank, large }] of tables) {
    for (const { name, type } of columns) {
      // SQL does not tell names apart by their case.
      const known = getOrCreate(merged, name.toLowerCase(), () => ({ name, origin, seen: [] }));
      if (known.name !== name) {
        const advice = "; make one of them again to match the other";
        throw clash(name, `spelled ${quote(known.name)} in ${known.origin}`, `${quote(name)} in ${origin}`, advice);
      }
      const [isBlank, isLarge] = [blank?.includes(name) === true, large?.includes(name) === true];
      if (!known.seen.some((each) => each.type === type && each.isBlank === isBlank && each.isLarge === isLarge))
        known.seen.push({ type, origin, isBlank, isLarge });
    }
  }
  return Array.from(merged.values(), ({ name, seen }) => {
    const type = mergeTypes(name, seen);
    return seen.some((each) => givesWay(each, type)) ? { name, type, mixed: true } : { name, type };
  });
}

export interface Spanning {
  readonly partitioning: Partitioning;
  /** Whether the table gets `_partition`, and `_key`. */
  readonly hasTimes: boolean;
  readonly hasKeys: boolean;
}

const isByDate = ({ kind }: Partitioning): boolean => kind !== "hourly" && kind !== "minutely";

export function labelsOf(partition: string, { partitioning, hasTimes, hasKeys }: Spanning): PartLabels {
  const bounds = hasTimes ? boundsOf(timeOf(partition), partitioning) : undefined;
  return {
    partition: bounds && (isByDate(partitioning) ? bounds.date : formatTime(bounds.start_ms)),
    key: hasKeys ? partitionKeyOf(partition) : undefined,
  };
}

export function labelColumns({ partitioning, hasTimes, hasKeys }: Spanning): Column[] {
  const time = { name: partitionColumn, type: isByDate(partitioning) ? "DATE" : "TIMESTAMP WITH TIME ZONE" };
  return [
    ...(hasTimes && partitioning.kind !== "none" ? [time] : []),
    ...(hasKeys ? [{ name: keyColumn, type: "VARCHAR" }] : []),
  ];
}

/** Adds the labels to a table's columns. One that has a label's name, as after a `select *`, gets a number instead. */
export function withLabels(columns: readonly Column[], span: Spanning): CombinedColumn[] {
  const [labels, taken] = [labelColumns(span), new Set(columns.map(({ name }) => name.toLowerCase()))];
  const own = columns.map((column) => {
    const name = column.name.toLowerCase();
    if (labels.every((label) => label.name !== name)) return column;
    let number = 1;
    while (taken.has(`${name}_${number}`)) number++;
    return { ...column, name: `${name}_${number}`, stored: column.name };
  });
  return [...own, ...labels];
}

/** Adds up the shapes of several tables. A library counts only if all came from it. */
export function combinedShape(tables: readonly TableShape[], columns: readonly Column[]): TableShape {
  const sum = (field: "rows" | "bytes"): number => tables.reduce((all, table) => all + table[field], 0);
  const from = tables.every((table) => table.from === tables[0]?.from) ? tables[0]?.from : undefined;
  return { rows: sum("rows"), bytes: sum("bytes"), columns, from };
}

/** Returns the tables of partitions as one. @throws TaskError */
export function combine(tables: readonly (readonly [partition: string, StoredTable])[], span: Spanning): CombinedTable {
  const own = mergeColumns(tables);
  const parts = tables.map(([origin, { file, bytes, sha256: hash }]) => ({
    file,
    bytes,
    sha256: hash,
    origin,
    ...labelsOf(origin, span),
  }));
  const id = sha256(JSON.stringify(tables.map(([partition, { $table }]) => [partition, $table]))).slice(0, 32);
  const shapes = tables.map(([, table]) => table);
  return { $table: id, ...combinedShape(shapes, withLabels(own, span)), parts };
}

/** Checks for the output of a node that had nothing to return, or whose members had nothing. */
export const hasNoRows = (output: string): boolean => /^(null|\[[nul,]*\])$/.test(output);

/** Returns the outputs of a source's partitions as one table, or undefined if none is a table. @throws TaskError */
export function combineOutputs(
  source: string,
  partitions: readonly string[],
  outputs: readonly Json[],
  span: Spanning,
): Json | undefined {
  const found = outputs.map((output, at) => ({
    output,
    partition: partitions[at] ?? "",
    tables: tablesOfAsset<StoredTable>(output),
  }));
  const first = found.find(({ tables }) => tables.length > 0);
  if (!first) return undefined;
  // A skipped partition is null, and a mapped node may have had no members.
  const other = found.find(({ output, tables }) => tables.length === 0 && !hasNoRows(output));
  try {
    if (other)
      throw new TaskError(
        `it is a table in ${first.partition}, but not in ${other.partition}; make that partition again`,
      );
    return textOfTable(
      combine(
        found.flatMap(({ partition, tables }) => tables.map((table) => [partition, table] as const)),
        span,
      ),
    );
  } catch (error) {
    throw error instanceof TaskError ? new TaskError(`its source ${source}: ${error.message}`) : error;
  }
}
