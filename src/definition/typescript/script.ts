// Validates a TypeScript graph (a script). It is converted to a TOML document's shape, so one validator serves both.

import { type Graph, hasParts } from "../../core/graph/graph.js";
import { operatorNames } from "../../core/graph/operators.js";
import { camelCase } from "../../core/graph/options.js";
import { isTable, type Path, type TableProblem } from "../../core/graph/table.js";
import { sha256 } from "../../core/runs/ids.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { Definition } from "../definition.js";
import { type ValidatedGraph, validateDocument } from "../validate/document.js";
import { readHeader } from "../validate/graph.js";
import { paramFields, readLoneNode } from "../validate/node.js";
import { fieldsOf } from "../validate/survey.js";

/** One call of `asset`, `assets`, `task` or `check`, with its unvalidated arguments. */
export interface ScriptNode {
  readonly kind: "asset" | "assets" | "task" | "check";
  readonly name: unknown;
  /** The options. `schema` is replaced by a boolean that says whether it is a Standard Schema. */
  readonly options: unknown;
  /** The string `"function"`, or an operator. */
  readonly body: unknown;
}

export interface ScriptDocument {
  readonly graph: unknown;
  readonly nodes: readonly ScriptNode[];
  readonly sources?: readonly Pick<ScriptNode, "name" | "options">[];
  readonly alerts?: readonly unknown[];
}

/** The stored form of a script's graph. The code is stored separately, so that reports need not read it. */
interface Manifest extends ScriptDocument {
  readonly format: number;
  readonly bundle: string;
  readonly script?: Graph["script"];
}

const manifestFormat = 2;
/** The fields of a TOML node that a script gives through the call itself, and not as options. */
const implied = ["name", "produces", "operator", "params"];

const snakeCase = memoize((key: string) => key.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
const isField = memoize((word: string) =>
  [...fieldsOf(readHeader), ...fieldsOf(readLoneNode), ...paramFields()].includes(word),
);

function asToml(options: Readonly<Record<string, unknown>>): Record<string, unknown> {
  const table: Record<string, unknown> = {};
  for (const key of Object.keys(options)) {
    const value = options[key];
    const name = snakeCase(key);
    // Assigning to `__proto__` would replace the table's prototype.
    table[name === "__proto__" ? "proto" : name] = Number.isInteger(value) ? BigInt(value as number) : value;
  }
  return table;
}

function nodeTable(
  { kind, name, options, body }: ScriptNode,
  report: (at: Path, message: string, hint: string) => void,
): object {
  if (!isTable(options)) report([], "its options must be an object", `write .${kind}(name, { retries: 2 }, body)`);
  const table = asToml(isTable(options) ? options : {});
  const { timeout, isolate } = table;
  for (const key of implied.filter((each) => each in table && (kind !== "assets" || each !== "produces"))) {
    report([key], `unknown key ${quote(key)}`, `the builder call already sets it: .${kind}(name, options, body)`);
    delete table[key];
  }
  if (kind === "assets" && !Array.isArray(table.produces)) {
    report([], '"produces" must list its assets', 'write .assets(name, { produces: ["clean", "rejects"] }, body)');
    delete table.produces;
  }
  if ((kind === "check") !== "checks" in table) {
    if (kind === "check") report([], '"checks" is missing', 'name its asset: .check(name, { checks: "orders" }, body)');
    else report(["checks"], 'unknown key "checks"', "add a check with .check(name, options, body)");
    delete table.checks;
    delete table.severity;
  }
  // Both options move to the parameters.
  if (timeout !== undefined) delete table.timeout;
  if (isolate !== undefined) delete table.isolate;
  table.name = name;
  if (kind === "asset" && typeof name === "string") table.produces = name;
  if (isTable(body) && typeof body.operator === "string") {
    if (isolate !== undefined)
      report(["isolate"], '"isolate" is for functions', "a program has its own process already");
    if (!isTable(body.params)) report([], "its operator takes an object", 'as in shell({ command: "./load.sh" })');
    const params = isTable(body.params) ? asToml(body.params) : {};
    if (timeout !== undefined && "timeout" in params) report(["timeout"], 'it has "timeout" twice', "keep one");
    return Object.assign(table, {
      operator: body.operator,
      params: timeout === undefined ? params : { ...params, timeout },
    });
  }
  if (body !== "function") {
    const names = operatorNames.map(camelCase);
    const hint = `pass the function itself, or ${names.slice(0, -1).join(", ")} or ${names.at(-1)}`;
    report([], "its body must be a function or an operator", hint);
  }
  if ("cwd" in table) report(["cwd"], '"cwd" is for programs', "functions share a process, whose folder is the run's");
  table.operator = "function";
  table.params = { timeout, isolate };
  return table;
}

/** Rewrites the validator's messages, which describe TOML, in the terms of a script. */
const rewrites: readonly [RegExp, string][] = [
  [/^(\[graph\]|the file):/, "the graph:"],
  [/^\[defaults\]:/, "the graph's defaults:"],
  [/ under \[vars\]/, " in the graph's vars"],
  [/"params\./g, '"'],
  [/ under \[node\.params\]/, ""],
  [/^move it$/, "give it to the operator"],
  [/^move it above \[node\.params\]$/, "move it to the node's options"],
  [/ to \[graph\]/, " to the graph's options"],
  [/\ba table\b/, "an object"],
  [/^add a \[\[node\]\] table$/, "add one with .asset or .task"],
  [/^add a node with produces = (".*"), or a \[\[source\]\]/, "add .asset($1, …), or .source($1)"],
  [/^add a node with produces = (.*)/, "add .asset($1, …)"],
  [/^add a \[\[source\]\] table$/, "add one with .source"],
  [/^give the source another "name", such as "previous"$/, 'write .source("previous", { asset: … })'],
  [/^that is a task node; give it "produces".*/, 'that is a task; name it in "after", or make it an asset'],
  [/(name|produces|operator|params), /g, ""],
];

function inScriptTerms(text: string, isHint: boolean): string {
  const camel = isHint
    ? text.replace(/\w+_\w+/g, (word) => (isField(word) ? camelCase(word) : word))
    : text.replace(/(?<=(?:: |key |have )")[a-z]+(?:_[a-z]+)+(?=")/g, camelCase);
  const rules = isHint ? rewrites : rewrites.slice(0, -1);
  const spelled = rules.reduce((all, [shape, words]) => all.replace(shape, words), camel);
  return isHint ? spelled.replace(/^((?:add|write) \w+) = /, "$1: ") : spelled;
}

export function asScriptFinding(finding: TableProblem): TableProblem {
  const hint = (): string | undefined => {
    const text = finding.hint?.();
    return text && inScriptTerms(text, true);
  };
  const [top] = finding.path;
  const steps = finding.path.map((step) => (typeof step === "string" && top !== "vars" ? camelCase(step) : step));
  const path = top === "vars" || top === "defaults" ? ["graph", ...steps] : steps;
  return { ...finding, path, message: inScriptTerms(finding.message, false), hint };
}

export function validateScript(document: ScriptDocument): ValidatedGraph {
  const own: TableProblem[] = [];
  const node = document.nodes.map((each, index) =>
    nodeTable(each, (at, message, hint) => {
      const subject = typeof each.name === "string" ? quote(each.name) : index + 1;
      own.push({ path: ["node", index, ...at], message: `node ${subject}: ${message}`, onKey: true, hint: () => hint });
    }),
  );
  if (!isTable(document.graph)) {
    own.push({ path: ["graph"], message: "graph takes an object", hint: () => 'write graph({ name: "sales" })' });
  }
  const { vars, defaults, ...graph } = asToml(isTable(document.graph) ? document.graph : { name: "unnamed" });
  const source = document.sources?.map(({ name, options }, index) => {
    const hint = (): string => 'write .source("week", { asset: "orders", last: 7 })';
    if (!isTable(options))
      own.push({ path: ["source", index], message: `source ${index + 1}: its options must be an object`, hint });
    return { asset: name, ...asToml(isTable(options) ? options : {}), name };
  });
  const alert = document.alerts?.flatMap((options, index) => {
    if (isTable(options)) return asToml(options);
    const hint = (): string => 'write .alert({ url: "{{ env.ALERT_URL }}" })';
    own.push({ path: ["alert", index], message: `alert ${index + 1}: its options must be an object`, hint });
    return [];
  });
  const checked = validateDocument(
    { graph, vars, defaults: isTable(defaults) ? asToml(defaults) : defaults, node, source, alert },
    "script",
  );
  const parts = new Set(checked.graph.nodes.flatMap((each) => (hasParts(each) ? each.assets : [])));
  const isTaken = (path: Path): boolean => parts.has(checked.graph.nodes[Number(path[1])]?.name ?? "");
  // An asset has its node's name, so an error in that name is reported only once.
  const errors = checked.errors
    .filter(({ path }) => path[2] !== "produces" || document.nodes[Number(path[1])]?.kind === "assets" || isTaken(path))
    .map(asScriptFinding);
  return { graph: checked.graph, errors: [...own, ...errors] };
}

/** Builds the stored form of a script's graph. `documentText` is the JSON of the valid `graph`. */
export function scriptDefinition(
  documentText: string,
  graph: Graph,
  bundle: string,
  script?: Graph["script"],
): Pick<Definition, "graph" | "hash" | "bytes"> {
  const head = JSON.stringify({ format: manifestFormat, bundle, script });
  const bytes = Buffer.from(`${head.slice(0, -1)},${documentText.slice(1)}`);
  return { graph: { ...graph, bundle, script }, hash: sha256(bytes), bytes };
}

export async function parseManifest(label: string, bytes: Uint8Array): Promise<Definition> {
  const manifest = JSON.parse(Buffer.from(bytes).toString()) as Manifest;
  const checked = manifest.format > manifestFormat ? undefined : validateScript(manifest);
  if (!checked || checked.errors.length > 0)
    throw new UserError(`${label} was written by a newer freshet; upgrade this one`);
  // A definition is named by the hash of its bytes, so a migration cannot rewrite it.
  const script =
    manifest.format < manifestFormat
      ? (await import("../../migration/staleness/old-scripts.js")).scriptIn(manifest)
      : manifest.script;
  return {
    graph: { ...checked.graph, bundle: manifest.bundle, script },
    hash: sha256(bytes),
    bytes,
    warnings: async () => [],
  };
}
