// Validates a graph in TypeScript or Python (a script). It is converted to a TOML document's shape, so one validator
// serves all.

import { type Graph, hasParts } from "../../core/graph/graph.js";
import { operatorNames } from "../../core/graph/operators.js";
import { isTable, type Path, type TableProblem } from "../../core/graph/table.js";
import { sha256 } from "../../core/runs/ids.js";
import type { QueryFacts } from "../../core/sql/query.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { Definition } from "../definition.js";
import { withDate } from "../validate/batch.js";
import { type ValidatedGraph, validateDocument } from "../validate/document.js";
import { reworded, wordingOf } from "./wording.js";

/** One call of `asset`, `assets`, `task` or `check`, with its unvalidated arguments. */
export interface ScriptNode {
  readonly kind: "asset" | "assets" | "task" | "check" | "dbt";
  readonly name: unknown;
  /** The options. `schema` is replaced by a boolean that says whether it is a Standard Schema. */
  readonly options: unknown;
  /** The string `"function"`, or an operator. */
  readonly body: unknown;
  /** Set if the node has `batch`, and its function reads `partition.date`. */
  readonly readsDate?: true;
  /** What the parse of its query found. */
  readonly facts?: QueryFacts;
}

export interface ScriptDocument {
  /** Absent for TypeScript. */
  readonly language?: "python";
  readonly graph: unknown;
  readonly nodes: readonly ScriptNode[];
  readonly sources?: readonly Pick<ScriptNode, "name" | "options">[];
  readonly alerts?: readonly unknown[];
  /** The calls of `sqlFiles`, which loading replaces with nodes. */
  readonly sqlFiles?: readonly { readonly pattern: unknown; readonly options: unknown }[];
}

/** The stored form of a script's graph. The code is stored separately, so that reports need not read it. */
interface Manifest extends ScriptDocument {
  readonly format: number;
  readonly bundle?: string;
  readonly script?: Graph["script"];
}

const manifestFormat = 2;
/** The fields of a TOML node that a script gives through the call itself, and not as options. */
const implied = ["name", "produces", "operator", "params"];

const snakeCase = memoize((key: string) => key.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));

/** What the messages about builder calls say in each language. */
const examples = {
  typescript: {
    produces: 'write .assets(name, { produces: ["clean", "rejects"] }, body)',
    checks: 'name its asset: .check(name, { checks: "orders" }, body)',
    check: "add a check with .check(name, options, body)",
    call: (kind: string) => `.${kind}(name, options, body)`,
    body: (operators: string) => `pass the function itself, or ${operators}`,
  },
  python: {
    produces: 'write @g.assets(produces=["clean", "rejects"])',
    checks: 'name its asset: @g.check("orders")',
    check: 'add a check with @g.check("orders")',
    call: (kind: string) => `g.${kind}(name, body)`,
    body: (operators: string) => `write the call after an @, above a function, or pass it ${operators}`,
  },
};

type Language = ScriptDocument["language"];

function asToml(options: Readonly<Record<string, unknown>>, language: Language): Record<string, unknown> {
  const table: Record<string, unknown> = {};
  for (const key of Object.keys(options)) {
    const value = options[key];
    const name = language ? key : snakeCase(key);
    // Assigning to `__proto__` would replace the table's prototype.
    table[name === "__proto__" ? "proto" : name] = Number.isInteger(value) ? BigInt(value as number) : value;
  }
  return table;
}

function poolTables(pools: unknown, language: Language): unknown {
  if (!isTable(pools)) return pools;
  const entries = Object.entries(pools).map(([pool, terms]) => [
    pool,
    isTable(terms) ? asToml(terms, language) : terms,
  ]);
  return Object.fromEntries(entries);
}

function nodeTable(
  { kind, name, options, body, readsDate }: ScriptNode,
  language: Language,
  report: (at: Path, message: string, hint: string) => void,
): object {
  const example = examples[language ?? "typescript"];
  if (!isTable(options)) report([], "its options must be an object", `write .${kind}(name, { retries: 2 }, body)`);
  const table = asToml(isTable(options) ? options : {}, language);
  const { timeout, isolate } = table;
  for (const key of implied.filter((each) => each in table && (kind !== "assets" || each !== "produces"))) {
    report([key], `unknown key ${quote(key)}`, `the builder call already sets it: ${example.call(kind)}`);
    delete table[key];
  }
  if (kind === "assets" && !Array.isArray(table.produces)) {
    report([], '"produces" must list its assets', example.produces);
    delete table.produces;
  }
  if ((kind === "check") !== "checks" in table) {
    if (kind === "check") report([], '"checks" is missing', example.checks);
    else report(["checks"], 'unknown key "checks"', example.check);
    delete table.checks;
    delete table.severity;
  }
  if (readsDate) report(["batch"], `"batch" ${withDate[0]}`, withDate[1]);
  // Both options move to the parameters.
  if (timeout !== undefined) delete table.timeout;
  if (isolate !== undefined) delete table.isolate;
  table.name = name;
  if (kind === "asset" && typeof name === "string") table.produces = name;
  if (isTable(body) && typeof body.operator === "string") {
    if (isolate !== undefined && body.operator !== "python")
      report(["isolate"], '"isolate" is for functions', "a program has its own process already");
    if (!isTable(body.params)) report([], "its operator takes an object", 'as in shell({ command: "./load.sh" })');
    const params = isTable(body.params) ? asToml(body.params, language) : {};
    if (timeout !== undefined && "timeout" in params) report(["timeout"], 'it has "timeout" twice', "keep one");
    if (isolate !== undefined && body.operator === "python") params.isolate = isolate;
    return Object.assign(table, {
      operator: body.operator,
      params: timeout === undefined ? params : { ...params, timeout },
    });
  }
  if (body !== "function") {
    const names = operatorNames.map(wordingOf(language).key);
    const hint = example.body(`${names.slice(0, -1).join(", ")} or ${names.at(-1)}`);
    report([], "its body must be a function or an operator", hint);
  }
  if ("cwd" in table) report(["cwd"], '"cwd" is for programs', "functions share a process, whose folder is the run's");
  table.operator = "function";
  table.params = { timeout, isolate };
  return table;
}

export function validateScript(document: ScriptDocument): ValidatedGraph {
  const { language } = document;
  const own: TableProblem[] = [];
  const node = document.nodes.map((each, index) =>
    nodeTable(each, language, (at, message, hint) => {
      const subject = typeof each.name === "string" ? quote(each.name) : index + 1;
      own.push({ path: ["node", index, ...at], message: `node ${subject}: ${message}`, onKey: true, hint: () => hint });
    }),
  );
  if (!isTable(document.graph)) {
    own.push({ path: ["graph"], message: "graph takes an object", hint: () => 'write graph({ name: "sales" })' });
  }
  const { vars, defaults, pools, ...graph } = asToml(
    isTable(document.graph) ? document.graph : { name: "unnamed" },
    language,
  );
  const source = document.sources?.map(({ name, options }, index) => {
    const hint = (): string => 'write .source("week", { asset: "orders", last: 7 })';
    if (!isTable(options))
      own.push({ path: ["source", index], message: `source ${index + 1}: its options must be an object`, hint });
    return { asset: name, ...asToml(isTable(options) ? options : {}, language), name };
  });
  const alert = document.alerts?.flatMap((options, index) => {
    if (isTable(options)) return asToml(options, language);
    const hint = (): string => 'write .alert({ url: "{{ env.ALERT_URL }}" })';
    own.push({ path: ["alert", index], message: `alert ${index + 1}: its options must be an object`, hint });
    return [];
  });
  const checked = validateDocument(
    {
      graph,
      vars,
      pools: poolTables(pools, language),
      defaults: isTable(defaults) ? asToml(defaults, language) : defaults,
      node,
      source,
      alert,
    },
    "script",
    document.nodes.map(({ facts }) => facts),
  );
  const parts = new Set(checked.graph.nodes.flatMap((each) => (hasParts(each) ? each.assets : [])));
  const isTaken = (path: Path): boolean => parts.has(checked.graph.nodes[Number(path[1])]?.name ?? "");
  // An asset has its node's name, so an error in that name is reported only once.
  const errors = checked.errors
    .filter(({ path }) => path[2] !== "produces" || document.nodes[Number(path[1])]?.kind === "assets" || isTaken(path))
    .map((finding) => reworded(finding, wordingOf(language)));
  const sqlFiles = document.sqlFiles?.map(({ pattern }) => String(pattern));
  return { graph: { ...checked.graph, language: language ?? "typescript", sqlFiles }, errors: [...own, ...errors] };
}

/** Builds the stored form of a script's graph. `documentText` is the JSON of the valid `graph`. */
export function scriptDefinition(
  documentText: string,
  graph: Graph,
  bundle?: string,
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
