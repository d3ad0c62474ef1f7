// Divides the output of a batch among its partitions.

import { TaskError } from "../../util/errors.js";
import { type Json, jsonNull, jsonObject, memberMap } from "../../util/json/text.js";
import { quote, someOf } from "../../util/text.js";
import { hasParts, type Node } from "../graph/graph.js";
import { mapTables, type StagedTable, stagedMark, stagedPosition } from "../tables/description.js";

/** Splits a table into one for each partition. */
export type SplitTable = (table: StagedTable) => Promise<readonly StagedTable[]>;

export interface Staged {
  readonly output: Json;
  readonly tables: readonly StagedTable[];
}

function valuesByName(output: Json, names: readonly string[], what: string): Json[] {
  const shape = `a batch's is an object by partition, such as {${quote(names[0] ?? "")}: …}, or a table, or null`;
  if (output[0] !== "{")
    throw new TaskError(`${what} is ${output[0] === "[" ? "an array" : "a single value"}; ${shape}`);
  const [values, known] = [memberMap(output), new Set(names)];
  const others = [...values.keys()].filter((name) => !known.has(name));
  const missing = names.filter((name) => !values.has(name));
  if (others.length > 0)
    throw new TaskError(`${what} has ${someOf(others.map(quote))}, which the batch does not hold; ${shape}`);
  if (missing.length > 0)
    throw new TaskError(`${what} lacks ${someOf(missing)}; give every partition a value, or null`);
  return names.map((name) => values.get(name) ?? jsonNull);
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

/** Returns each partition's part of an output. `names` are the partitions as the task knows them. @throws TaskError */
export async function divideOutput(
  node: Node,
  whole: Staged,
  names: readonly string[],
  split: SplitTable,
): Promise<Staged[]> {
  const tables = [...whole.tables];
  const divide = async (output: Json, what: string): Promise<readonly Json[]> => {
    const table = whole.tables[stagedPosition(output) ?? -1];
    if (table) return (await split(table)).map((part) => stagedMark(tables.push(part) - 1));
    const isForAll = output === jsonNull || (node.check && (output === "true" || output === "false"));
    return isForAll ? names.map(() => output) : valuesByName(output, names, what);
  };
  if (!hasParts(node)) return (await divide(whole.output, "its output")).map((each) => withOwnTables(each, tables));
  const [given, byAsset] = [memberMap(whole.output), new Map<string, readonly Json[]>()];
  // An asset that is left out fails each partition as it would fail any task.
  for (const asset of node.assets.filter((each) => given.has(each)))
    byAsset.set(asset, await divide(given.get(asset) ?? jsonNull, `its output for ${asset}`));
  return names.map((_, at) =>
    withOwnTables(jsonObject(Array.from(byAsset, ([asset, parts]) => [asset, parts[at] ?? jsonNull])), tables),
  );
}
