// In a test, a source is an asset that returns its stub. A batch joins an asset's partitions, but not those of a source
// that is the same for all of them, so this takes that step back.

import type { Graph } from "../core/graph/graph.js";
import type { Execute, Upstream } from "../core/runs/task.js";
import { type LocalTable, partitionColumn, tablesOfAsset, textOfTable } from "../core/tables/description.js";
import { Inputs } from "../core/templates/scope.js";
import { type Json, jsonMembers } from "../util/json/text.js";

function unjoined(output: Json): Json {
  const [table] = tablesOfAsset<LocalTable>(output);
  if (!table) return (output[0] === "{" && [...jsonMembers(output)][0]?.[1]) || output;
  const columns = table.columns.flatMap(({ name, type, stored = name }) =>
    name === partitionColumn ? [] : { name: stored, type },
  );
  return textOfTable({ ...table, columns, parts: table.parts.map(({ path }) => ({ path })) });
}

/** `graph` is the graph as it is written, with its sources. */
export function withSharedSources(execute: Execute, graph: Graph): Execute {
  const shared = new Set(graph.sources.flatMap(({ name, isLatest, isAll }) => (isLatest || isAll ? name : [])));
  const asGiven = (input: Upstream): Upstream =>
    shared.has(input.node) && input.output ? { ...input, output: unjoined(input.output) } : input;
  return (attempt) =>
    execute(attempt.partitions ? { ...attempt, inputs: new Inputs(attempt.inputs.upstreams.map(asGiven)) } : attempt);
}
