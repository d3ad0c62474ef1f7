// Divides the output of a batch among its partitions.

import { TaskError } from "../../util/errors.js";
import { type Json, jsonChild, jsonNull, jsonObject, memberMap } from "../../util/json/text.js";
import { quote, someOf } from "../../util/text.js";
import { tryOr } from "../../util/try-or.js";
import { hasParts, type Node } from "../graph/graph.js";
import { isWholeDays } from "../partitions/partition-keys.js";
import { safePartition } from "../runs/ids.js";
import {
  type Column,
  mapTables,
  partitionColumn,
  type StagedTable,
  stagedMark,
  stagedPosition,
} from "../tables/description.js";
import type { BatchPartition } from "./range.js";

/** Splits a table into one for each partition. */
export type SplitTable = (table: StagedTable) => Promise<readonly StagedTable[]>;

export interface Staged {
  readonly output: Json;
  readonly tables: readonly StagedTable[];
}

/** Returns the columns that a table's parts keep. The label came with an input, and only because this is a batch. */
export const columnsOfParts = (columns: readonly Column[]): Column[] =>
  columns.filter(({ name }) => name !== partitionColumn || columns.length === 1);

/** Returns the values of an object by partition, whose keys are their names or their dates. @throws TaskError */
function valuesOf(output: Json, partitions: readonly BatchPartition[], what: string): Json[] {
  const names = partitions.map(({ partition }) => safePartition(partition));
  const shape = `a batch's is an object by partition, such as {${quote(names[0] ?? "")}: …}, or a table, or null`;
  if (output[0] !== "{")
    throw new TaskError(`${what} is ${output[0] === "[" ? "an array" : "a single value"}; ${shape}`);
  const values = memberMap(output);
  const dates = partitions.map(({ bounds }) => bounds.date);
  const keys = names.every(isWholeDays) && dates.some((date) => values.has(date)) ? dates : names;
  const known = new Set(keys);
  const others = [...values.keys()].filter((key) => !known.has(key));
  const missing = keys.filter((key) => !values.has(key));
  if (others.length > 0)
    throw new TaskError(`${what} has ${someOf(others.map(quote))}, which the batch does not hold; ${shape}`);
  if (missing.length > 0)
    throw new TaskError(`${what} lacks ${someOf(missing)}; give every partition a value, or null`);
  return keys.map((key) => values.get(key) ?? jsonNull);
}

/** Gives each partition the status of a response, and its part of the body. Only a GET is sent for the body's sake. */
function divideResponse(output: Json, method: string, partitions: readonly BatchPartition[]): Staged[] {
  const [body = jsonNull, status = jsonNull] = [jsonChild(output, "body"), jsonChild(output, "status")];
  const divide = (): Json[] => (body === jsonNull ? [] : valuesOf(body, partitions, "the body of its response"));
  const bodies = method === "GET" ? divide() : tryOr(divide, []);
  return partitions.map((_, at) => ({
    output: jsonObject([
      ["body", bodies[at] ?? jsonNull],
      ["status", status],
    ]),
    tables: [],
  }));
}

/** Returns an output with only the tables that it marks, counted from 0 again. */
function withOwnTables(whole: Json, all: readonly StagedTable[]): Staged {
  const tables: StagedTable[] = [];
  const output = mapTables(whole, (text) => {
    const table = all[stagedPosition(text) ?? -1];
    return table ? stagedMark(tables.push(table) - 1) : text;
  });
  return { output, tables };
}

/** Returns each partition's part of an output. @throws TaskError */
export async function divideOutput(
  node: Node,
  whole: Staged,
  partitions: readonly BatchPartition[],
  split: SplitTable,
): Promise<Staged[]> {
  if (node.params.operator === "http") return divideResponse(whole.output, node.params.method, partitions);
  const tables = [...whole.tables];
  const divide = async (output: Json, what: string): Promise<readonly Json[]> => {
    const table = whole.tables[stagedPosition(output) ?? -1];
    if (table) return (await split(table)).map((part) => stagedMark(tables.push(part) - 1));
    const isForAll = output === jsonNull || (node.check && (output === "true" || output === "false"));
    return isForAll ? partitions.map(() => output) : valuesOf(output, partitions, what);
  };
  if (!hasParts(node)) return (await divide(whole.output, "its output")).map((each) => withOwnTables(each, tables));
  const [given, byAsset] = [memberMap(whole.output), new Map<string, readonly Json[]>()];
  // An asset that is left out fails each partition as it would fail any task.
  for (const asset of node.assets.filter((each) => given.has(each)))
    byAsset.set(asset, await divide(given.get(asset) ?? jsonNull, `its output for ${asset}`));
  return partitions.map((_, at) =>
    withOwnTables(jsonObject(Array.from(byAsset, ([asset, parts]) => [asset, parts[at] ?? jsonNull])), tables),
  );
}
