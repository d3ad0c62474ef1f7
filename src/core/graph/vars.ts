// Checks a graph's vars, and works out the values that a run has.
import { UsageError } from "../../util/errors.js";
import { clauses, didYouMean, quote, shorten, someOf } from "../../util/text.js";
import { tryOr } from "../../util/try-or.js";
import { limits } from "../limits.js";
import type { Environment } from "../platform.js";
import { Secrets } from "../secrets/secrets.js";

/** Values by name. Each is plain JSON, and never null. */
export type Vars = Readonly<Record<string, unknown>>;

export const varName = /^(?!__proto__$)[A-Za-z_]\w{0,63}$/;

const jsonTypeOf = (value: unknown): string =>
  Array.isArray(value) ? "array" : value === null ? "null" : typeof value;

const examples: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  boolean: "true or false",
  array: 'a JSON array, such as ["a", "b"]',
  object: 'a JSON object, such as {"a": 1}',
};

/** Checks that JSON can represent a value without rounding or dropping anything. */
export function isPlainJson(value: unknown, depth = 0): boolean {
  if (typeof value === "number") return Number.isFinite(value) && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null)
    return value === null || ["string", "boolean"].includes(typeof value);
  const isContainer = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isContainer && depth < 32 && Object.values(value).every((each) => isPlainJson(each, depth + 1));
}

interface GraphWithVars {
  readonly name: string;
  readonly vars: Vars | undefined;
}

function defaultOf({ name: graph, vars = {} }: GraphWithVars, name: string): unknown {
  if (Object.hasOwn(vars, name)) return vars[name];
  const known = Object.keys(vars);
  const hint =
    known.length > 0
      ? (didYouMean(name, known) ?? `it has ${someOf(known, 8)}`)
      : "declare it, with a default, under [vars]";
  throw new UsageError(clauses(`${graph} has no variable ${quote(name)}`, hint));
}

/** Returns the given vars, if any. @throws UsageError for an undeclared name, a wrong type or too much data. */
export function checkVars(graph: GraphWithVars, given: Vars | undefined): Vars | undefined {
  for (const [name, value] of Object.entries(given ?? {})) {
    const kind = jsonTypeOf(defaultOf(graph, name));
    if (jsonTypeOf(value) === kind && isPlainJson(value)) continue;
    const shown = typeof value === "bigint" ? value : shorten(JSON.stringify(value) ?? String(value), 60);
    throw new UsageError(
      `the variable ${name} takes ${examples[kind]}${jsonTypeOf(value) === kind ? " that JSON holds exactly" : ""}, not ${shown}`,
    );
  }
  if (JSON.stringify(given ?? {}).length > limits.varsCharacters)
    throw new UsageError(
      `the variables are past the limit of ${limits.varsCharacters} characters; put the data in a file, and pass its path`,
    );
  return given && Object.keys(given).length > 0 ? given : undefined;
}

/** Refuses vars that hold a secret, because vars are stored and shown. @throws UsageError */
export function refuseSecretsIn(given: Vars | undefined, listed: readonly string[], env: Environment): void {
  for (const [name, value] of Object.entries(given ?? {})) {
    const wayOut = "variables are stored and shown, so let the task read it from the environment";
    const refusal = Secrets.of(env, listed).refusal(JSON.stringify(value), `the variable ${name}`, wayOut);
    if (refusal) throw new UsageError(refusal);
  }
}

/** Parses the values of `--var`. Text needs no quotes, and the rest is JSON. @throws UsageError */
export function parseVars(
  graph: GraphWithVars & { readonly secrets: readonly string[] },
  typed: ReadonlyMap<string, string> | undefined,
  env: Environment,
): Vars | undefined {
  const parse = ([name, text]: [string, string]): [string, unknown] => {
    if (typeof defaultOf(graph, name) === "string") return [name, text];
    const json = text.trim().replace(/^(True|False)$/, (word) => word.toLowerCase());
    return [name, tryOr(() => JSON.parse(json.replace(/^(-?)\./, "$10.")), text)];
  };
  const given = typed && Object.fromEntries(Array.from(typed, parse));
  refuseSecretsIn(given, graph.secrets, env);
  return checkVars(graph, given);
}

export interface RunVars {
  readonly vars?: Vars;
  /** The names of the vars that were given, and so do not follow their defaults. */
  readonly given_vars?: readonly string[];
}

/** Returns a run's vars: the defaults, then earlier given values that still fit, then the values given now. */
export function varsFor({ vars: defaults }: GraphWithVars, before: RunVars | undefined, given: Vars = {}): RunVars {
  if (!defaults) return { vars: undefined, given_vars: undefined };
  const fits = ([name, value]: readonly [string, unknown]): boolean =>
    Object.hasOwn(defaults, name) && jsonTypeOf(defaults[name]) === jsonTypeOf(value);
  const earlier = before?.given_vars?.map((name) => [name, before.vars?.[name]] as const) ?? [];
  const own = Object.fromEntries([...earlier, ...Object.entries(given)].filter(fits));
  const names = Object.keys(own).sort();
  return { vars: { ...defaults, ...own }, given_vars: names.length > 0 ? names : undefined };
}

export const areSameVars = (a: Vars | undefined, b: Vars | undefined): boolean =>
  a === b || JSON.stringify(a) === JSON.stringify(b);

export interface VarsGroup {
  readonly vars: Vars;
  /** The number of runs. */
  readonly total: number;
  /** The first few of the runs. */
  readonly partitions: readonly string[];
}

const partitionsInGroup = 10;

/** Groups runs by their vars, in order of first appearance. A graph without vars has no groups. */
export function groupByVars(runs: Iterable<readonly [partition: string, vars: Vars | undefined]>): VarsGroup[] {
  const groups = new Map<string, { vars: Vars; total: number; partitions: string[] }>();
  const texts = new Map<Vars, string>();
  for (const [partition, vars] of runs) {
    if (!vars) continue;
    const text = texts.get(vars) ?? JSON.stringify(vars);
    const group = groups.get(text) ?? { vars, total: 0, partitions: [] };
    texts.set(vars, text);
    groups.set(text, group);
    if (group.total++ < partitionsInGroup) group.partitions.push(partition);
  }
  return [...groups.values()];
}
