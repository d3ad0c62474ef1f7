// Validates a parsed document, and returns its graph along with every error found.

import type { Graph } from "../../core/graph/graph.js";
import type { Finding } from "../../core/graph/table.js";
import { isTable, Table } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import { quote } from "../../util/text.js";
import { readAlert } from "./alert.js";
import { readDefaults } from "./defaults.js";
import { linkNodes } from "./edges.js";
import { type GraphHeader, readHeader } from "./graph.js";
import { type NodeContext, readNode, templateReader, type UnlinkedNode } from "./node.js";
import { nodeCountError } from "./node-count.js";
import { checkTrigger, readSource, type UnlinkedSource } from "./source.js";
import { readVars } from "./vars.js";

export interface ValidatedGraph {
  /** The graph, which is valid only if `errors` is empty. */
  readonly graph: Graph;
  readonly errors: readonly Finding[];
}

function readNodes(top: Table, context: NodeContext, errors: Finding[]): UnlinkedNode[] {
  const withDefaults = readDefaults(top, templateReader([], false, context), errors);
  const tables = top.require("node", "a graph needs at least one [[node]] table").raw("node");
  if (tables === undefined) return [];
  if (!Array.isArray(tables) || !tables.every(isTable)) {
    top.mistyped(["node"], "a list of tables", tables, "start each node with [[node]], in double brackets");
    return [];
  }
  if (tables.length === 0) top.report(["node"], "there are no nodes", "add a [[node]] table");
  const tooMany = nodeCountError(tables.length);
  if (tooMany) {
    top.report([], tooMany);
    return [];
  }
  const drafts = tables.map((values, index) => {
    const subject = typeof values.name === "string" ? `node ${quote(values.name)}` : `node ${index + 1}`;
    return readNode(new Table(withDefaults(values), ["node", index], subject, errors), index, context);
  });
  if (errors.some(({ path }) => path[0] === "defaults" && path[1] === "operator")) {
    // Nodes that rely on a misspelt default operator get no error of their own.
    const others = errors.filter(({ message }) => !message.endsWith('"operator" is missing'));
    errors.length = 0;
    for (const error of others) errors.push(error);
  }
  return drafts;
}

function tablesOf(top: Table, key: "source" | "alert"): Readonly<Record<string, unknown>>[] {
  const [tables, limit] = [top.raw(key) ?? [], limits[`${key}s`]];
  if (!Array.isArray(tables) || !tables.every(isTable)) {
    top.mistyped([key], "a list of tables", tables, `start each ${key} with [[${key}]], in double brackets`);
    return [];
  }
  if (tables.length <= limit) return tables;
  top.report([], `it has ${tables.length} ${key}s, past the limit of ${limit}; split the graph`);
  return [];
}

function readSources(
  top: Table,
  header: GraphHeader,
  drafts: readonly UnlinkedNode[],
  errors: Finding[],
): UnlinkedSource[] {
  return tablesOf(top, "source").map((values, index) => {
    const name = values.name ?? values.asset;
    const subject = `source ${typeof name === "string" ? quote(name) : index + 1}`;
    return readSource(new Table(values, ["source", index], subject, errors), header, drafts);
  });
}

export function validateDocument(
  document: Readonly<Record<string, unknown>>,
  origin: NodeContext["origin"],
): ValidatedGraph {
  const errors: Finding[] = [];

  const top = new Table(document, [], "the file", errors);
  const values = top.require("graph", 'start with a [graph] table that holds name = "my_graph"').raw("graph");
  if (values !== undefined && !isTable(values)) top.mistyped(["graph"], "a table", values, "write [graph]");
  // If the table is missing, errors about its fields are discarded.
  const graphTable = isTable(values) ? new Table(values, ["graph"], "[graph]", errors) : new Table({}, [], "", []);
  const { header, kindIsKnown } = readHeader(graphTable);

  const hasBounds = header.partitioning.kind !== "none" || !kindIsKnown;
  const vars = readVars(top);
  const drafts = readNodes(top, { header, vars, hasBounds, origin }, errors);
  const { keying } = header;
  if (keying && "from" in keying && drafts.some(({ node }) => node.assets.includes(keying.from)))
    graphTable.report(
      ["keys_from"],
      `${quote(keying.from)} is produced by this graph, which needs its keys first`,
      "produce the list in a separate graph",
    );
  const sourceDrafts = readSources(top, header, drafts, errors);
  const sources = sourceDrafts.map(({ source }) => source);
  checkTrigger(graphTable, header, sources);
  const alerts = tablesOf(top, "alert").map((values, index) =>
    readAlert(new Table(values, ["alert", index], `alert ${index + 1}`, errors)),
  );
  top.finish((key) => (key === "params" ? "write [node.params]" : undefined));
  const edges = drafts.reduce((sum, { consumes, after }) => sum + consumes.length + after.length, 0);
  if (edges > limits.edges || !linkNodes(drafts, sourceDrafts, origin === "script", limits.edges - edges))
    top.report(
      [],
      `it has more edges than the limit of ${limits.edges}; put one node between two large groups of nodes`,
    );

  const nodes = drafts.map(({ node }) => node);
  return {
    graph: { ...header, vars, sources, alerts, nodes, byName: new Map(nodes.map((node) => [node.name, node])) },
    errors,
  };
}
