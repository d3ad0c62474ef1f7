// Reads one `[[node]]` table. `linkNodes` does the checks that involve other nodes.

import type { Check, Node } from "../../core/graph/graph.js";
import { callsFunction, declarationOf, operatorNames, type Params, readParams } from "../../core/graph/operators.js";
import { readRunOptions, readTableOptions, readTaskOptions } from "../../core/graph/options.js";
import { type Path, type ReadTemplate, Table } from "../../core/graph/table.js";
import type { Vars } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import type { QueryFacts } from "../../core/sql/query.js";
import { parseTemplate, type Reference, referencesOf, type Template } from "../../core/templates/parse.js";
import { memoize } from "../../util/collections/memoize.js";
import { didYouMean, quote } from "../../util/text.js";
import { type GraphHeader, readHeader } from "./graph.js";
import { readLabels, readName, readNames } from "./names.js";
import { withQuery } from "./query.js";
import { readRenamedFrom } from "./renames.js";
import { fieldsOf } from "./survey.js";

/** A template's reference to an upstream, with its position. */
export interface UpstreamMention {
  readonly node: string;
  readonly reference: Reference;
  readonly table: Table;
  readonly at: Path;
}

/** A node whose edges `linkNodes` can still fill in. */
export interface OpenNode extends Node {
  upstreams: readonly OpenNode[];
  sources: Node["sources"];
  checks: Node["checks"];
  parts: Node["parts"];
  inputs: readonly OpenNode[];
  dependents: readonly OpenNode[];
}

/** A node that has been read, but whose edges are still names. */
export interface UnlinkedNode {
  readonly node: OpenNode;
  readonly table: Table;
  readonly isNamed: boolean;
  readonly consumes: readonly (string | undefined)[];
  readonly after: readonly (string | undefined)[];
  /** The upstream that a node maps over, in a TypeScript graph (a script). */
  readonly mapped: string | undefined;
  readonly mentions: readonly UpstreamMention[];
}

export interface NodeContext {
  readonly header: GraphHeader;
  readonly vars: Vars | undefined;
  readonly hasBounds: boolean;
  /** The kind of file. Only a script may have functions and schemas, mix kinds of edge, and name a node in `each`. */
  readonly origin: "toml" | "script";
}

const operatorHint = `add operator = "shell"; the operators are ${operatorNames.join(", ")}`;
const eachHint = `write the array as text: each = '[1, 2]'`;
const scriptOperators = [...operatorNames, "function" as const];

/** Returns a function that parses and checks templates, and collects their references to upstreams in `mentions`. */
export function templateReader(
  mentions: UpstreamMention[],
  hasItem: boolean,
  { header, vars, hasBounds }: NodeContext,
): ReadTemplate {
  return (table, at, text) => {
    const template = parseTemplate(text, ({ written, problem, hint }) => table.report(at, problem, hint, written));
    for (const reference of referencesOf(template)) {
      const { source, written: within } = reference;
      const refuse = (problem: string, hint: string): void =>
        table.report(at, `${quote(reference.text)} ${problem}`, hint, within);
      if (source.kind === "upstream") mentions.push({ node: source.node, reference, table, at });
      else if (source.kind === "item" && !hasItem) {
        refuse("has no value here", 'only the "params" and "cwd" of a node with "each" have an item');
      } else if (source.kind === "var" && !Object.hasOwn(vars ?? {}, source.name)) {
        refuse(
          "is not a variable of this graph",
          didYouMean(source.name, Object.keys(vars ?? {})) ?? `declare ${source.name} with its default under [vars]`,
        );
      } else if (source.kind === "partition_item") {
        if (!header.keying || (source.path.length > 0 && "listed" in header.keying))
          refuse("needs a list of items", 'add keys_from = "the_asset_that_lists_them" to [graph]');
      } else if (reference.text === "partition.by") {
        if (!header.keying) refuse("needs keys", 'add keys = ["acme"] to [graph]');
      } else if (source.kind === "plain" && source.name.startsWith("partition.") && !hasBounds) {
        refuse("needs a time partition", 'add partition = "daily" to [graph]');
      }
    }
    return template;
  };
}

function checkKind(table: Table, consumes: readonly unknown[], after: readonly unknown[], isScript: boolean): void {
  const refuse = (key: string, kind: string, hint: string): void =>
    table.refuse([key], `${kind} cannot have ${quote(key)}`, hint);
  if (!table.has("produces")) {
    if (table.has("fresh_within")) refuse("fresh_within", "a task node", "it limits the age of an asset's data");
    if (consumes.length > 0 && !isScript && !table.has("checks"))
      refuse("consumes", "a task node", 'add "produces", or name the nodes in "after"');
    return;
  }
  if (table.has("checks")) refuse("checks", "an asset node", 'a check produces no asset; remove "produces"');
  if (after.length > 0 && !isScript) refuse("after", "an asset node", 'name the assets that it reads in "consumes"');
  if (table.has("trigger_rule"))
    refuse("trigger_rule", "an asset node", "it runs when all of its inputs have succeeded");
}

function checkLengths(table: Table, graphName: string, name: string, assets: readonly string[]): void {
  const bytes = Buffer.byteLength(graphName + name);
  if (bytes > limits.nameBytes) {
    table.report(["name"], `its name and the graph's are ${bytes} bytes together; the limit is ${limits.nameBytes}`);
  }
  if (assets.some((asset) => asset.length > limits.assetNameBytes)) {
    table.report(["produces"], `the asset's name is longer than the limit of ${limits.assetNameBytes} bytes`);
  }
}

const none = [] as const;

function readCheck(table: Table): Check | undefined {
  const asset = table.string("checks", "The asset that this node checks.", 'name one asset, as in checks = "orders"');
  const severity = table.keyword("severity", ["error", "warn"], 'A "warn" check blocks nothing. Default: "error".');
  if (severity && !table.has("checks")) table.refuse(["severity"], '"severity" is for checks', 'add checks = "ASSET"');
  const warnOn = table.integer("warn_on", 1, 255, 'The only exit status that a "warn" check treats as a warning.');
  if (warnOn !== undefined && severity !== "warn")
    table.refuse(["warn_on"], '"warn_on" is for "warn" checks', 'add severity = "warn"');
  if (asset === undefined) return undefined;
  if (table.has("trigger_rule"))
    table.refuse(["trigger_rule"], 'a check cannot have "trigger_rule"', "it runs after its asset's node");
  return { asset, assetId: asset, severity: severity ?? "error", warnOn };
}

/**
 * Reads `reads` or `writes`. Their templates are limited, since `plan` must resolve `reads` without running anything,
 * and `writes` without asking each member.
 */
function readPaths(table: Table, key: "reads" | "writes", about: string, template: ReadTemplate): readonly Template[] {
  const paths = table.strings(key, about);
  if (!paths) return none;
  if (paths.length > limits.paths)
    table.report([key], `${quote(key)} has more than ${limits.paths} items; name folders or patterns`);
  return paths.map((path = "-", position) => {
    const refuse = (problem: string, hint: string, within?: string): void =>
      table.report([key, position], problem, hint, within);
    if (/^$|^!|\0/.test(path))
      refuse(`${quote(path)} is not a path`, 'name a file, a folder or a pattern such as "sql/*.sql"');
    const parsed = template(table, [key, position], path);
    for (const { source, text, written } of referencesOf(parsed)) {
      const isKnownAhead = source.kind === "var" || (source.kind === "plain" && /^(partition|graph)/.test(source.name));
      if (key === "reads" && !isKnownAhead)
        refuse(`"reads" cannot hold ${quote(text)}`, "it takes partition, graph and vars references only", written);
      else if (source.kind === "item")
        refuse('"writes" is for the whole node, which has no item', "write * for the part that differs", written);
    }
    return parsed;
  });
}

function readBlocks(table: Table): readonly string[] {
  const about = 'Nodes that wait for this one without consuming it. "!NAME" exempts a consumer from a check.';
  return table.strings("blocks", about)?.map((name) => name ?? "") ?? none;
}

function readSchema(table: Table): boolean {
  const isSchema = table.raw("schema");
  if (isSchema === false) {
    table.report(["schema"], '"schema" is not a Standard Schema', "give one of Zod, Valibot or ArkType");
  }
  return isSchema === true;
}

/** Returns a template for a node's output. It renders as JSON, so that the string "[1]" is not read as an array. */
function outputOf(node: string | undefined): Template | undefined {
  if (node === undefined) return undefined;
  const text = `upstream.${node}`;
  return [{ source: { kind: "upstream", node, path: [] }, text, written: node, json: true, raw: true }];
}

function readAssets(table: Table): Pick<Node, "asset" | "assets"> {
  const about = "The asset that the node materializes, or a list of assets.";
  const given = table.raw("produces");
  if (!Array.isArray(given)) {
    const asset = readName(table, "produces", about);
    return { asset, assets: asset === undefined ? none : [asset] };
  }
  const listed = readNames(table, "produces", about);
  const assets = [...new Set(listed)];
  const twice = listed.find((name, position) => name !== assets[position]);
  if (twice !== undefined) table.report(["produces"], `the asset ${quote(twice)} is listed twice`);
  if (given.length === 0) table.report(["produces"], '"produces" is empty', "name the assets that it produces");
  if (table.has("each"))
    table.refuse(
      ["each"],
      'a node with a list in "produces" cannot have "each"',
      "map one node, and split its output in the next",
    );
  return { asset: undefined, assets };
}

function withSkipStatus(table: Table, params: Params<Template> | undefined): Params<Template> | undefined {
  const skipOn = table.integer("skip_on", 1, 255, "The exit status that marks a program's task as skipped.");
  if (skipOn === undefined || !params) return params;
  if (declarationOf(params.operator).kind === "program") return Object.assign(params, { skipOn });
  const hint = callsFunction(params)
    ? "a function calls skip(reason), from its context"
    : "only shell and subprocess have an exit status";
  table.refuse(["skip_on"], '"skip_on" is for programs', hint);
  return params;
}

function checkTableOptions(table: Table, { assets }: Node): void {
  for (const key of assets.length > 0 ? ["unique", "not_null"] : ["unique", "not_null", "keep"]) {
    const hint = assets.length > 0 ? "add a check with a query for each asset" : "make the node an asset";
    if (table.has(key)) table.refuse([key], `${quote(key)} is for a node with one asset`, hint);
  }
}

function checkCombinations(table: Table, node: Node): void {
  const { params, writes, cwd, rearms, rule, once, blocks, assets, check } = node;
  if (cwd && params.operator === "python")
    table.refuse(["cwd"], '"cwd" is for programs', "a function runs in the run's folder");
  if (cwd && params.operator === "sql")
    table.refuse(["cwd"], '"cwd" is for programs', "a query runs in the run's folder");
  if (node.asset === undefined) checkTableOptions(table, node);
  if (writes.length > 0 && cwd && referencesOf(cwd).some(({ source }) => source.kind === "item"))
    table.report(
      ["writes"],
      '"writes" starts from "cwd", which differs for each item',
      "let the command change its folder",
    );
  if (rearms && rule === "all_succeeded")
    table.refuse(["rearm"], '"rearm" is for handlers', 'add trigger_rule = "one_failed" or "all_done"');
  else if (rearms && once) table.refuse(["rearm"], 'it has both "rearm" and "once"', "keep one");
  if (blocks.length === 0) return;
  if (assets.length > 0)
    table.refuse(["blocks"], 'an asset node cannot have "blocks"', 'name its asset in the others\' "consumes"');
  else if (check?.severity === "warn" && check.warnOn === undefined)
    table.refuse(["blocks"], 'a "warn" check blocks nothing', 'remove "blocks" or "severity", or add "warn_on"');
}

/** Reads a node without a graph, to survey its fields. */
export function readLoneNode(table: Table): void {
  const { header } = readHeader(new Table({}, [], "", []));
  readNode(table, 0, { header, vars: undefined, hasBounds: true, origin: "toml" });
}

export const paramFields = (): string[] =>
  operatorNames.flatMap((operator) => fieldsOf((table) => readParams(operator, table, () => [])));

// These run only for an unknown field, which may just be in the wrong table.
const isParam = memoize((key: string) => paramFields().includes(key));
const isNodeOption = memoize(
  (key: string) => !/^(name|description|params)$/.test(key) && fieldsOf(readLoneNode).includes(key),
);

export function readNode(table: Table, index: number, context: NodeContext, facts?: QueryFacts): UnlinkedNode {
  const isScript = context.origin === "script";
  const name = readName(table.require("name", 'add name = "load"'), "name", "Lower-case letters, digits and _.");
  const { asset, assets } = readAssets(table);
  checkLengths(table, context.header.name, name ?? "", assets);
  const consumes = table.strings("consumes", "The assets and sources that the node reads.") ?? none;
  const after = table.strings("after", "The nodes and sources that a task node waits for.") ?? none;
  checkKind(table, consumes, after, isScript);

  const mentions: UpstreamMention[] = [];
  const template = templateReader(mentions, table.has("each"), context);
  const about = "A template that gives a JSON array. The node runs one task for each item.";
  const mapped = isScript ? table.string("each", about, "name an upstream whose output is an array") : undefined;
  const each = isScript
    ? outputOf(mapped)
    : table.template("each", about, templateReader(mentions, false, context), eachHint);

  table.require("operator", operatorHint);
  const names = isScript ? scriptOperators : operatorNames;
  const operator = table.keyword("operator", names, "What the node does. Required, unless [defaults] has one.");
  const paramsTable = table.table("params", "The operator's parameters.");
  const given = operator && paramsTable && readParams(operator, paramsTable, template);
  if (given) paramsTable.finish((key) => (isNodeOption(key) ? "move it above [node.params]" : undefined));
  const params = given?.operator === "sql" ? withQuery(given, table, facts, template) : given;

  const shape = {
    index,
    name: name ?? "",
    id: name ?? "",
    renamedFrom: readRenamedFrom(table, name ?? "", assets),
    description: table.string("description", "Any text."),
    labels: readLabels(table, context.header.labels),
    asset,
    assets,
    assetId: asset,
    assetIds: assets,
    parts: none,
    upstreams: none,
    inputs: none,
    dependents: none,
    sources: none,
    check: readCheck(table),
    checks: none,
    blocks: readBlocks(table),
    reads: readPaths(table, "reads", "More files whose changes make the node stale, from graph.dir.", template),
    writes: readPaths(table, "writes", "Files that the node writes, from cwd. A change makes it stale.", template),
  };
  const runOptions = readRunOptions(table);
  const body = {
    // A placeholder for invalid parameters. A graph with errors is never used.
    params: withSkipStatus(table, params) ?? { operator: "subprocess", argv: [] },
    each,
    hasSchema: isScript && readSchema(table),
    cwd: table.template("cwd", "The program's working folder, relative to graph.work.", template),
  };
  // Spreading these would be slower, which shows in a graph of many nodes.
  const node = Object.assign(shape, runOptions, body, readTaskOptions(table), readTableOptions(table)) satisfies Node;
  checkCombinations(table, node);
  table.finish((key) => (isParam(key) ? "move it under [node.params]" : undefined));
  return { node, table, isNamed: name !== undefined, consumes, after, mapped, mentions };
}
