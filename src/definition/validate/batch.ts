// Checks a node's `batch` and `partition_by`.

import { type Graph, type Node, withUpstreams } from "../../core/graph/graph.js";
import { declarationOf, isDbtCall } from "../../core/graph/operators.js";
import type { TableProblem } from "../../core/graph/table.js";
import { referencesOf } from "../../core/templates/parse.js";
import { plural, quote } from "../../util/text.js";
import type { UnlinkedNode } from "./node.js";

type Refusal = readonly [problem: string, hint: string];

export const withDate: Refusal = [
  'does not go with "partition.date"',
  "a batch has many dates, so use partition.start and partition.end, or partitions",
];

/** Returns the source through which a node depends on its own earlier partitions, directly or by other nodes. */
function sourceOfOwnPast(node: Node, nodes: readonly Node[]): string | undefined {
  const producerOf = (asset: string) => nodes.filter(({ assets }) => assets.includes(asset));
  const pastOf = ({ sources }: Node) => sources.filter(({ isOwn }) => isOwn);
  for (const { name, asset } of [...withUpstreams([node])].flatMap(pastOf)) {
    const earlier = withUpstreams(producerOf(asset));
    for (const each of earlier)
      for (const more of withUpstreams(pastOf(each).flatMap((source) => producerOf(source.asset)))) earlier.add(more);
    if (earlier.has(node)) return name;
  }
  return undefined;
}

function whyNoBatch(node: Node, nodes: readonly Node[], hasBounds: boolean): Refusal | undefined {
  const { params, each, rule, cwd, partitionBy } = node;
  const { kind, templates } = declarationOf(params.operator);
  if (!hasBounds) return ["needs a time partition", 'add partition = "daily" to [graph]'];
  if (each) return ['does not go with "each"', "keep one"];
  if (rule !== "all_succeeded") return ['does not go with "trigger_rule"', "a handler answers for one run"];
  if (kind === "sensor") return ["is not for a sensor", "put it on the node that follows"];
  if (isDbtCall(params)) return ["is not for dbt's nodes", "each run builds the models of its own partition"];
  if ([...templates(params), cwd ?? []].flatMap(referencesOf).some(({ text }) => text === "partition.date"))
    return withDate;
  if (params.operator === "sql" && params.isJson) return ['does not go with output = "json"', "only a table is split"];
  if (params.operator === "sql" && partitionBy === undefined)
    return ['on a query needs "partition_by"', 'name the column that dates its rows, as in partition_by = "day"'];
  const past = sourceOfOwnPast(node, nodes);
  if (past === undefined) return undefined;
  return [
    `is not for a node that reads its own past, as this does through ${quote(past)}`,
    "each partition needs the one before it",
  ];
}

/** Call it once the nodes are linked. */
export function checkBatches(drafts: readonly UnlinkedNode[], nodes: readonly Node[], hasBounds: boolean): void {
  for (const { node, table } of drafts) {
    if (node.partitionBy !== undefined && !table.has("batch"))
      table.refuse(["partition_by"], '"partition_by" splits the table of a batch', "add batch = 90");
    const [problem, hint = ""] = (node.batch !== undefined && whyNoBatch(node, nodes, hasBounds)) || [];
    if (problem) table.refuse(["batch"], `"batch" ${problem}`, hint);
  }
}

export function batchWarnings({ nodes, maxActiveRuns = Infinity }: Graph): TableProblem[] {
  return nodes.flatMap(({ name, index, batch = 0 }) => {
    if (batch <= maxActiveRuns) return [];
    const message = `node ${quote(name)}: "max_active_runs" keeps its batches to ${plural(maxActiveRuns, "partition")}`;
    return {
      path: ["node", index, "batch"],
      message,
      hint: () => "raise that, and limit the node with a pool instead",
    };
  });
}
