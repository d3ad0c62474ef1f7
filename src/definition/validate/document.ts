import type { Graph } from "../../core/graph/graph.js";
import type { TableProblem } from "../../core/graph/table.js";
import { isTable, Table } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import { quote } from "../../util/text.js";
import { readAlert } from "./alert.js";
import { checkBatches } from "./batch.js";
import { readDefaults } from "./defaults.js";
import { linkNodes } from "./edges.js";
import { readHeader } from "./graph.js";
import { type NodeContext, readNode, templateReader, type UnlinkedNode } from "./node.js";
import { nodeCountError } from "./node-count.js";
import { readPools } from "./pools.js";
import { checksOfColumns, type Queries } from "./query.js";
import { checkRenames } from "./renames.js";
import { checkTrigger, readSource } from "./source.js";
import { readVars } from "./vars.js";

export interface ValidatedGraph {
  /** The graph, which is valid only if `errors` is empty. */
  readonly graph: Graph;
  readonly errors: readonly TableProblem[];
}

/** Returns the tables of an array such as `[[node]]`, or reports that they are invalid or too many and returns none. */
function tablesOf(top: Table, key: "node" | "source" | "alert"): Readonly<Record<string, unknown>>[] {
  const [tables, limit] = [top.raw(key) ?? [], limits[`${key}s`]];
  if (!Array.isArray(tables) || !tables.every(isTable))
    return (
      top.mistyped([key], "a list of tables", tables, `start each ${key} with [[${key}]], in double brackets`) ?? []
    );
  if (key === "node" && top.has(key) && tables.length === 0)
    top.report([key], "there are no nodes", "add a [[node]] table");
  if (tables.length <= limit) return tables;
  const tooMany = `it has ${tables.length} ${key}s, past the limit of ${limit}; split the graph`;
  return top.report([], (key === "node" && nodeCountError(tables.length)) || tooMany) ?? [];
}

function readNodes(
  top: Table,
  context: NodeContext,
  queries: Queries | undefined,
  errors: TableProblem[],
): UnlinkedNode[] {
  const withDefaults = readDefaults(top, templateReader([], false, context), errors);
  const tables = tablesOf(top.require("node", "a graph needs at least one [[node]] table"), "node");
  const drafts = tables.map((values, index) => {
    const subject = typeof values.name === "string" ? `node ${quote(values.name)}` : `node ${index + 1}`;
    return readNode(
      new Table(withDefaults(values), ["node", index], subject, errors),
      index,
      context,
      queries?.[index],
    );
  });
  // The checks go last, so that the other nodes keep their places.
  for (const [index, asset] of tables.entries()) {
    if (asset.unique === undefined && asset.not_null === undefined) continue;
    for (const { values, facts } of checksOfColumns(asset)) {
      const table = new Table(withDefaults(values), ["node", index], `node "${values.name}"`, errors);
      drafts.push(readNode(table, drafts.length, context, facts));
    }
  }
  if (errors.some(({ path }) => path[0] === "defaults" && path[1] === "operator")) {
    // Nodes that rely on a misspelt default operator get no error of their own.
    const others = errors.filter(({ message }) => !message.endsWith('"operator" is missing'));
    errors.length = 0;
    for (const error of others) errors.push(error);
  }
  return drafts;
}

export function validateDocument(
  document: Readonly<Record<string, unknown>>,
  origin: NodeContext["origin"],
  queries?: Queries,
): ValidatedGraph {
  const errors: TableProblem[] = [];

  const top = new Table(document, [], "the file", errors);
  const values = top.require("graph", 'start with a [graph] table that holds name = "my_graph"').raw("graph");
  if (values !== undefined && !isTable(values)) top.mistyped(["graph"], "a table", values, "write [graph]");
  // If the table is missing, errors about its fields are discarded.
  const graphTable = isTable(values) ? new Table(values, ["graph"], "[graph]", errors) : new Table({}, [], "", []);
  const { header, kindIsKnown } = readHeader(graphTable);

  const hasBounds = header.partitioning.kind !== "none" || !kindIsKnown;
  const vars = readVars(top);
  const pools = readPools(top);
  const drafts = readNodes(top, { header, vars, hasBounds, origin }, queries, errors);
  checkRenames(drafts);
  const { keying } = header;
  if (keying && "from" in keying && drafts.some(({ node }) => node.assets.includes(keying.from)))
    graphTable.report(
      ["keys_from"],
      `${quote(keying.from)} is produced by this graph, which needs its keys first`,
      "produce the list in a separate graph",
    );
  const sourceDrafts = tablesOf(top, "source").map((values, index) => {
    const name = values.name ?? values.asset;
    const subject = `source ${typeof name === "string" ? quote(name) : index + 1}`;
    return readSource(new Table(values, ["source", index], subject, errors), header, drafts);
  });
  const sources = sourceDrafts.map(({ source }) => source);
  checkTrigger(graphTable, header, sources);
  const alerts = tablesOf(top, "alert").map((values, index) =>
    readAlert(new Table(values, ["alert", index], `alert ${index + 1}`, errors)),
  );
  top.finish((key) => (key === "params" ? "write [node.params]" : undefined));
  const edges = drafts.reduce((sum, { consumes, after }) => sum + consumes.length + after.length, 0);
  if (edges > limits.edges || !linkNodes(drafts, sourceDrafts, origin === "script", limits.edges - edges))
    top.report([], `it has more edges than the limit of ${limits.edges}; route them through one shared node`);

  const nodes = drafts.map(({ node }) => node);
  checkBatches(drafts, nodes, hasBounds);
  const byName = new Map(nodes.map((node) => [node.name, node]));
  return { graph: { ...header, vars, pools, sources, alerts, nodes, byName, byId: byName }, errors };
}
