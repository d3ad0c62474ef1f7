// Finds the faults of queries that show once the columns of their inputs are known, without running any.

import { spanOfBatch } from "../../core/batches/inputs.js";
import { columnsOfParts } from "../../core/batches/output.js";
import { type Graph, inOrder, type Node, nodeProducing } from "../../core/graph/graph.js";
import { Table, type TableProblem } from "../../core/graph/table.js";
import { boundDefault } from "../../core/sql/params.js";
import { withLabels } from "../../core/tables/combine.js";
import type { Column } from "../../core/tables/description.js";
import { referencesOf } from "../../core/templates/parse.js";
import { optionBehind, reportInQuery } from "../../definition/validate/query.js";
import type { Answer } from "../../execution/sql/client.js";
import type { BindRequest, SqlFailure } from "../../execution/sql/protocol.js";
import { didYouMean, quote } from "../../util/text.js";
import type { StoredColumns } from "./stored-columns.js";

export type Bind = (request: BindRequest) => Promise<Answer<Column[]>>;

const isAboutColumn = ({ subtype, message }: SqlFailure): boolean =>
  subtype === "COLUMN_NOT_FOUND" ||
  /^(Referenced column|Ambiguous reference)|does not have a column|in EXCLUDE list/.test(message);

function findingOf(graph: Graph, node: Node, { message: text, offset }: SqlFailure): TableProblem[] {
  const findings: TableProblem[] = [];
  const [first = "", ...rest] = text.split("\n");
  const [message, hint] = [first.replace(/!$/, ""), rest.join(" ").trim() || undefined];
  const checked = node.check && nodeProducing(graph, node.check.asset);
  const option = checked && optionBehind(node, checked);
  const tableOf = ({ index, name }: Node): Table => new Table({}, ["node", index], `node "${name}"`, findings);
  if (checked && option) tableOf(checked).report([option], message, hint);
  else if (node.params.operator === "sql") reportInQuery(tableOf(node), node.params, { message, hint, offset });
  return findings;
}

function missingSplitColumn({ index, name, partitionBy }: Node, columns: readonly Column[]): TableProblem[] {
  const names = columns.map((column) => column.name);
  if (partitionBy === undefined || names.some((each) => each.toLowerCase() === partitionBy.toLowerCase())) return [];
  const message = `node ${quote(name)}: its query has no column ${quote(partitionBy)}`;
  return [
    { path: ["node", index, "partition_by"], message, hint: () => didYouMean(partitionBy, names) ?? "select it" },
  ];
}

/** Binds each query whose inputs are known, from the store or from the queries before it. */
export async function checkColumns(graph: Graph, bind: Bind, stored?: StoredColumns): Promise<TableProblem[]> {
  const derived = new Map<string, readonly Column[]>();
  const findings: TableProblem[] = [];
  for (const node of inOrder(graph)) {
    const { params, asset, upstreams, sources } = node;
    if (params.operator !== "sql" || stored?.isUpToDate(node)) continue;
    // An upstream may be about to rewrite such a file, and nothing is downloaded for a check.
    if (params.readsFiles && (upstreams.length + sources.length > 0 || params.written.includes("://"))) continue;
    const tables: [string, readonly Column[]][] = [];
    for (const name of params.inputs) {
      const columns = derived.get(name) ?? (await stored?.columnsOf(name, node.batch !== undefined));
      const isJoined = node.batch !== undefined && !sources.some((source) => source.name === name);
      if (columns) tables.push([name, isJoined ? withLabels(columns, spanOfBatch(graph)) : columns]);
    }
    if (tables.length < params.inputs.length) continue;
    const given = referencesOf(params.query).map((reference) => boundDefault(reference, stored?.vars ?? graph.vars));
    const isExact = given.every((value) => value !== undefined);
    const answer = await bind({
      query: params.query,
      values: given.map((value) => value ?? { text: null, types: [] }),
      tables,
    });
    if ("value" in answer) {
      // A value may decide the columns, as in a call of `columns`, and the members of a node may differ.
      if (asset !== undefined && isExact && !node.each && !params.isJson)
        derived.set(asset, node.batch ? columnsOfParts(answer.value) : answer.value);
      if (isExact) findings.push(...missingSplitColumn(node, answer.value));
    } else if (
      isAboutColumn(answer.failure) ||
      (isExact && !params.readsFiles && /^(Binder|Task)$/.test(answer.failure.type))
    )
      findings.push(...findingOf(graph, node, answer.failure));
  }
  return findings;
}
