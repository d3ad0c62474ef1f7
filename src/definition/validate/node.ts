// Reads one `[[node]]` table. `linkNodes` does the checks that involve other nodes.

import { type AssetSource, type Check, type Node, triggerRules } from "../../core/graph/graph.js";
import type { Params } from "../../core/graph/operators.js";
import type { Vars } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { parseTemplate, type Reference, referencesOf, type Template } from "../../core/templates/parse.js";
import { didYouMean, quote } from "../../util/text.js";
import type { Path } from "../diagnostics.js";
import type { GraphHeader } from "./graph.js";
import { readLabels } from "./labels.js";
import { readName, readNames, readVariableNames } from "./names.js";
import { operatorNames, optionalText, paramKeys, type ReadTemplate, readParams } from "./params.js";
import type { Table } from "./table.js";

/** A template's reference to an upstream, with its position. */
export interface UpstreamMention {
  readonly node: string;
  readonly reference: Reference;
  readonly table: Table;
  readonly at: Path;
}

/** A node that has been read, but whose edges are still names. */
export interface UnlinkedNode {
  readonly node: Node & {
    upstreams: readonly Node[];
    sources: readonly AssetSource[];
    checks: readonly Node[];
    parts: Node["parts"];
    readonly inputs: Node[];
    readonly dependents: Node[];
  };
  readonly table: Table;
  readonly isNamed: boolean;
  readonly consumes: readonly (string | undefined)[];
  readonly after: readonly (string | undefined)[];
  /** The upstream that a script's node maps over. */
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

const nodeKeys =
  "produces consumes after trigger_rule operator pool priority retries retry_on retry_delay each cwd reads writes reads_env ignore_env cutoff fresh_within checks severity warn_on blocks once in_backfills rearm skip_on owner tags".split(
    " ",
  );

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
    const template = parseTemplate(text, ({ written, problem, hint }) =>
      table.report(at, problem, { within: written, hint: () => hint }),
    );
    for (const reference of referencesOf(template)) {
      const { source, written: within } = reference;
      const refuse = (problem: string, hint: string): void =>
        table.report(at, `${quote(reference.text)} ${problem}`, { within, hint: () => hint });
      if (source.kind === "upstream") mentions.push({ node: source.node, reference, table, at });
      else if (source.kind === "item" && !hasItem) {
        refuse("has no value here", 'only the "params" and "cwd" of a node with "each" have an item');
      } else if (source.kind === "var" && !Object.hasOwn(vars ?? {}, source.name)) {
        refuse(
          "is not a variable of this graph",
          didYouMean(source.name, Object.keys(vars ?? {})) ?? `declare ${source.name} with its default under [vars]`,
        );
      } else if (reference.text === "partition.by") {
        if (!header.keying) refuse("needs keys", 'add keys = ["acme"] to [graph]');
      } else if (source.kind === "plain" && source.name.startsWith("partition.") && !hasBounds) {
        refuse("needs a time partition", 'add partition = "daily" to [graph]');
      }
    }
    return template;
  };
}

function checkKind(
  table: Table,
  { consumes, after }: Pick<UnlinkedNode, "consumes" | "after">,
  isScript: boolean,
): void {
  const refuse = (key: string, kind: string, hint: string): void =>
    table.report([key], `${kind} cannot have ${quote(key)}`, { onKey: true, hint: () => hint });
  if (!table.has("produces")) {
    if (table.has("fresh_within")) refuse("fresh_within", "a task node", "it says how often an asset is to be made");
    if (consumes.length > 0 && !isScript && !table.has("checks"))
      refuse("consumes", "a task node", 'add "produces", or name the nodes in "after"');
    return;
  }
  if (table.has("checks")) refuse("checks", "an asset node", 'a check makes no asset; remove "produces"');
  if (after.length > 0 && !isScript)
    refuse("after", "an asset node", 'name the assets that it is made from in "consumes"');
  if (table.has("trigger_rule")) refuse("trigger_rule", "an asset node", "it runs when all that it consumes is made");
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
  const asset = table.string("checks", 'name one asset, as in checks = "orders"');
  const severity = table.keyword("severity", ["error", "warn"]);
  const refuse = (key: string, message: string, hint: string): void =>
    table.report([key], message, { onKey: true, hint: () => hint });
  if (severity && !table.has("checks")) refuse("severity", '"severity" is for checks', 'add checks = "ASSET"');
  const warnOn = table.integer("warn_on", 1, 255);
  if (warnOn !== undefined && severity !== "warn")
    refuse("warn_on", '"warn_on" is for "warn" checks', 'add severity = "warn"');
  if (asset === undefined) return undefined;
  if (table.has("trigger_rule"))
    refuse("trigger_rule", 'a check cannot have "trigger_rule"', "it runs when its asset is made");
  return { asset, severity: severity ?? "error", warnOn };
}

/**
 * Reads `reads` or `writes`. Their templates are limited, since `plan` must resolve `reads` without running anything,
 * and `writes` without asking each member.
 */
function readPaths(table: Table, key: "reads" | "writes", template: ReadTemplate): readonly Template[] {
  const paths = table.strings(key);
  if (!paths) return none;
  if (paths.length > limits.paths)
    table.report([key], `${quote(key)} has more than ${limits.paths} items; name folders or patterns`);
  return paths.map((path = "-", position) => {
    const refuse = (problem: string, hint: string, within?: string): void =>
      table.report([key, position], problem, { within, hint: () => hint });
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

function readSchema(table: Table): boolean {
  const isSchema = table.raw("schema");
  if (isSchema === false) {
    table.report(["schema"], '"schema" is not a Standard Schema', {
      hint: () => "give one of Zod, Valibot or ArkType",
    });
  }
  return isSchema === true;
}

/**
 * Returns a template for a node's output. It renders as JSON, so that a string such as "[1]" is not read as an array.
 */
function outputOf(node: string | undefined): Template | undefined {
  if (node === undefined) return undefined;
  const text = `upstream.${node}`;
  return [{ source: { kind: "upstream", node, path: [] }, text, written: node, json: true, raw: true }];
}

function readAssets(table: Table): Pick<Node, "asset" | "assets"> {
  const given = table.raw("produces");
  if (!Array.isArray(given)) {
    const asset = readName(table, "produces");
    return { asset, assets: asset === undefined ? none : [asset] };
  }
  const listed = readNames(table, "produces");
  const assets = [...new Set(listed)];
  const twice = listed.find((name, position) => name !== assets[position]);
  if (twice !== undefined) table.report(["produces"], `the asset ${quote(twice)} is listed twice`);
  if (given.length === 0)
    table.report(["produces"], '"produces" is empty', { hint: () => "name the assets that it makes" });
  if (table.has("each"))
    table.report(["each"], 'a node with a list in "produces" cannot have "each"', {
      onKey: true,
      hint: () => "map one node, and split its output in the next",
    });
  return { asset: undefined, assets };
}

function withSkipStatus(table: Table, params: Params<Template> | undefined): Params<Template> | undefined {
  const skipOn = table.integer("skip_on", 1, 255);
  if (skipOn === undefined || !params) return params;
  if (params.operator === "shell" || params.operator === "subprocess") return { ...params, skipOn };
  const hint =
    params.operator === "function"
      ? "a function calls skip(reason), from its context"
      : "only shell and subprocess have an exit status";
  table.report(["skip_on"], '"skip_on" is for programs', { onKey: true, hint: () => hint });
  return params;
}

function checkRearm(table: Table, { rearms, rule, once }: Node): void {
  const refuse = (message: string, hint: string): void =>
    table.report(["rearm"], message, { onKey: true, hint: () => hint });
  if (rearms && rule === "all_succeeded")
    refuse('"rearm" is for handlers', 'add trigger_rule = "one_failed" or "all_done"');
  else if (rearms && once) refuse('it has both "rearm" and "once"', "keep one");
}

function checkBlocks(table: Table, { blocks, assets, check }: Node): void {
  if (blocks.length === 0) return;
  const refuse = (message: string, hint: string): void =>
    table.report(["blocks"], message, { onKey: true, hint: () => hint });
  if (assets.length > 0) refuse('an asset node cannot have "blocks"', 'name its asset in the others\' "consumes"');
  else if (check?.severity === "warn" && check.warnOn === undefined)
    refuse('a "warn" check blocks nothing', 'remove "blocks" or "severity", or add "warn_on"');
}

export function readNode(table: Table, index: number, context: NodeContext): UnlinkedNode {
  const isScript = context.origin === "script";
  const name = readName(table.require("name", 'add name = "load"'), "name");
  const { asset, assets } = readAssets(table);
  checkLengths(table, context.header.name, name ?? "", assets);
  const edges = { consumes: table.strings("consumes") ?? [], after: table.strings("after") ?? [] };
  checkKind(table, edges, isScript);

  const mentions: UpstreamMention[] = [];
  const template = templateReader(mentions, table.has("each"), context);
  const mapped = isScript ? table.string("each", "name an upstream whose output is an array") : undefined;
  const each = isScript
    ? outputOf(mapped)
    : optionalText(table, "each", templateReader(mentions, false, context), eachHint);

  table.require("operator", operatorHint);
  const operator = table.keyword("operator", isScript ? scriptOperators : operatorNames);
  const paramsTable = table.table("params");
  const params = operator && paramsTable && readParams(operator, paramsTable, template);
  if (params) paramsTable.finish((key) => (nodeKeys.includes(key) ? "move it above [node.params]" : undefined));

  const inputs: Node[] = [];
  const node = {
    index,
    name: name ?? "",
    description: table.string("description"),
    labels: readLabels(table, context.header.labels),
    asset,
    assets,
    parts: none,
    upstreams: inputs,
    inputs,
    dependents: [],
    sources: none,
    check: readCheck(table),
    checks: none,
    blocks: table.strings("blocks")?.map((name) => name ?? "") ?? none,
    reads: readPaths(table, "reads", template),
    writes: readPaths(table, "writes", template),
    readsEnv: readVariableNames(table, "reads_env"),
    ignoreEnv: readVariableNames(table, "ignore_env"),
    cutoff: table.boolean("cutoff") ?? false,
    freshWithinMs: table.duration("fresh_within")?.ms,
    rule: table.keyword("trigger_rule", triggerRules) ?? "all_succeeded",
    once: table.boolean("once") ?? false,
    inBackfills: table.boolean("in_backfills") ?? true,
    rearms: table.boolean("rearm") ?? false,
    // A placeholder for invalid parameters. A graph with errors is never used.
    params: withSkipStatus(table, params) ?? { operator: "subprocess", argv: [] },
    each,
    hasSchema: isScript && readSchema(table),
    cwd: optionalText(table, "cwd", template),
    pool: table.string("pool") ?? "default",
    priority: table.integer("priority", -limits.priority, limits.priority) ?? 0,
    retry: {
      retries: table.integer("retries", 0, limits.retries) ?? 0,
      on: table.keyword("retry_on", ["transient", "any"]) ?? "transient",
      firstDelayMs: table.duration("retry_delay")?.ms ?? 1000,
    },
  } satisfies Node;
  if (node.writes.length > 0 && node.cwd && referencesOf(node.cwd).some(({ source }) => source.kind === "item")) {
    table.report(["writes"], '"writes" starts from "cwd", which differs for each item', {
      hint: () => "let the command change its folder",
    });
  }
  checkRearm(table, node);
  checkBlocks(table, node);
  table.finish((key) => (paramKeys.includes(key) ? "move it under [node.params]" : undefined));
  return { node, table, isNamed: name !== undefined, consumes: edges.consumes, after: edges.after, mapped, mentions };
}
