// Builds fingerprints, which record a task's code and inputs. A node whose fingerprint has changed is stale.

import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Json } from "../../util/json/text.js";
import { branchAsVar } from "../branches/names.js";
import {
  asWritten,
  capturedBy,
  functionOf,
  type Graph,
  hasParts,
  mentionedVars,
  type Node,
  pythonOf,
  typeScriptOf,
} from "../graph/graph.js";
import {
  callsFunction,
  declarationOf,
  isNormalizedReference,
  normalizePairs,
  normalizeTemplate,
} from "../graph/operators.js";
import type { Vars } from "../graph/vars.js";
import type { Bounds } from "../partitions/partition.js";
import type { CodeHashes, Fingerprint, Hashes, NodeRecord, Outcome } from "../records/records.js";
import { sha256 } from "../runs/ids.js";
import type { RunRef } from "../runs/task.js";
import { isOnlyTables, mayHoldTables, withTableIds } from "../tables/description.js";
import { inputsSpelling, namesOf, respellReference } from "./names.js";
import { bindingOf } from "./python-code.js";

/** Returns a 64-bit hash, which is plenty to tell one edit from another. */
export const digest = (data: string | Uint8Array): string => sha256(data).slice(0, 16);

/** The most names in a fingerprint. More share one hash under `allNames`, which cannot say which one changed. */
const namedMax = 64;
export const allNames = "*";
/** Stands for the hash of a file whose content is not known. It differs from every hash, and from itself. */
export const unknownHash = "?";

const zonedKinds = ["daily", "weekly", "monthly"];
const codes = new WeakMap<Graph, (CodeHashes | undefined)[]>();
/** The last hash, since nodes that a loop created often share their code. */
let last = { text: "", code: "" };

export function codeHashes(graph: Graph, node: Node): CodeHashes {
  const known = getOrCreate(codes, graph, () => []);
  const code = known[node.index] ?? hashCode(graph, asWritten(graph, node));
  known[node.index] = code;
  return code;
}

/** Hashes a node's code. References to inputs count by id, so that a rename changes no hash. */
export function hashCode(graph: Graph, node: Node): CodeHashes {
  const { params, cwd, each, writes, hasSchema, check } = node;
  const reached = callsFunction(params) || hasSchema ? functionOf(graph, node) : undefined;
  const python = pythonOf(graph, node);
  const { kind, timezone, weekStart } = graph.partitioning;
  // The time zone decides which hours a day holds.
  const zone = zonedKinds.includes(kind) ? timezone : undefined;
  const own = [
    normalizeTemplate(cwd),
    normalizeTemplate(each),
    writes.map(normalizeTemplate),
    reached?.body,
    zone,
    Boolean(check),
  ];
  // These fields appear only where they are used, so that other nodes' stored hashes stay valid.
  const extras = {
    assets: hasParts(node) ? node.assetIds.toSorted() : undefined,
    skipOn: "skipOn" in params ? params.skipOn : undefined,
    env: params.operator === "subprocess" && params.env ? normalizePairs(params.env) : undefined,
    binding: python && bindingOf(graph, node, python),
    // A query's words have a position for each table, and it runs in the graph's time zone.
    query: params.operator === "sql" ? [bindingOf(graph, node, params), timezone] : undefined,
    weekStart,
    // A batch's inputs and output have another shape, which is the same for every size.
    batch: node.batch && (node.partitionBy ?? true),
    // A TypeScript graph may give a schema to a Python function.
    schema: python && typeScriptOf(graph, node)?.helpers,
  };
  const paramsCode = declarationOf(params.operator).fingerprint(params);
  const inputs = namesOf(graph, node) && inputsSpelling(node);
  const byIds =
    inputs &&
    ((_: string, value: unknown) =>
      isNormalizedReference(value) ? value.with(0, respellReference(value[0], inputs)) : value);
  const hasExtras = Object.values(extras).some((value) => value !== undefined);
  const text =
    JSON.stringify([params.operator, paramsCode, own], byIds) +
    (hasExtras ? JSON.stringify(extras, byIds).slice(1, -1) : "");
  if (text !== last.text) last = { text, code: digest(text) };
  return { code: last.code, helpers: reached?.helpers, captured: capturedBy(graph, node) };
}

/** Checks for the same code. Helpers may differ if the captured values match, as when a loop changes for other nodes. */
export const isSameCode = (a: CodeHashes, b: CodeHashes): boolean =>
  a.code === b.code && (a.helpers === b.helpers || (a.captured !== undefined && a.captured === b.captured));

/** Returns hashes by name, combined into one if there are too many, or undefined if there are none. */
export function hashesOf(entries: readonly (readonly [name: string, hash: string])[]): Hashes | undefined {
  if (entries.length === 0) return undefined;
  if (entries.length <= namedMax) return Object.fromEntries(entries);
  if (entries.some(([, hash]) => hash === unknownHash)) return { [allNames]: unknownHash };
  const lines = entries.map((entry) => entry.join(" ")).sort();
  return { [allNames]: digest(lines.join("\n")) };
}

/** Returns the names whose hashes differ, or that only one side has. */
export function changedNames(before: Hashes = {}, now: Hashes = {}): string[] {
  const changed = Object.keys(before).filter((name) => before[name] !== now[name] || before[name] === unknownHash);
  return [...changed, ...Object.keys(now).filter((name) => !Object.hasOwn(before, name))];
}

/** Returns a var's JSON, or a hash if that is long. Keeping short values lets a report show the change. */
export function fingerprintVar(value: unknown): string {
  const text = JSON.stringify(value) ?? "";
  return text.length <= 40 ? text : `#${digest(text)}`;
}

/** Fingerprints the vars that a node uses. A function counts as using all of them, unless `used` is known. */
export function varsUsedBy(node: Node, vars: Vars | undefined, used?: Iterable<string>): Hashes | undefined {
  if (!vars) return undefined;
  const read = used ?? (callsFunction(node.params) ? Object.keys(vars) : []);
  const names = [...new Set([...mentionedVars(node), ...read])].filter((name) => name !== branchAsVar).sort();
  return names.length === 0 ? undefined : Object.fromEntries(names.map((name) => [name, fingerprintVar(vars[name])]));
}

/** Hashes a run's item. Every node depends on it, since it often only stands for data, as a file's size and time do. */
export const hashOfItem = (item: Json | undefined): string | undefined => item && digest(item);

export interface VersionedInput {
  /** The id of an upstream or a source. */
  readonly node: string;
  readonly version: string;
}

export function fingerprintOf(
  graph: Graph,
  node: Node,
  inputs: readonly VersionedInput[],
  reads: Hashes | undefined,
  run: Pick<RunRef, "vars" | "item">,
): Fingerprint {
  const { code, helpers, captured } = codeHashes(graph, node);
  const [names, vars, item] = [namesOf(graph, node), varsUsedBy(node, run.vars), hashOfItem(run.item)];
  const pairs = inputs.map(({ node: id, version }) => [id, version] as const);
  if (node.sources.length === 0) return { code, helpers, captured, names, reads, vars, item, inputs: hashesOf(pairs) };
  const isSource = ([id]: readonly [string, string]): boolean => node.sources.some((source) => source.id === id);
  const [upstreams, sources] = [hashesOf(pairs.filter((pair) => !isSource(pair))), hashesOf(pairs.filter(isSource))];
  return { code, helpers, captured, names, reads, vars, item, inputs: upstreams, sources };
}

/** Checks whether a task begins too early to have all of its partition's data. An arrival is whole once it is listed. */
export const beginsEarly = (atMs: number, { trigger }: Pick<Graph, "trigger">, bounds: Bounds | undefined): boolean =>
  bounds !== undefined && atMs < bounds.end_ms && trigger !== "keys";

/** Returns the version of an outcome that has none of its own. It changes with every rerun. */
export const plainVersion = (runId: string, rerun: number): string => `${runId}.${rerun}`;

export const versionOf = ({ version, run, rerun }: Pick<NodeRecord, "version" | "run" | "rerun">): string =>
  version ?? plainVersion(run, rerun);

/**
 * Returns the version that hashes a result's data, for a node with `cutoff` or an output of tables. `whole` is the
 * output, even if it lies in a blob, whose name is the hash of its content.
 */
export function cutoffVersion(
  { cutoff }: Node,
  whole: Json,
  { output, output_blob, fingerprint }: Partial<Outcome>,
): string | undefined {
  if (!fingerprint || !(cutoff || isOnlyTables(whole))) return undefined;
  const files = Object.entries(fingerprint.writes?.files ?? {}).map(([path, { hash }]) => [path, hash]);
  const data = mayHoldTables(whole) ? withTableIds(whole) : (output ?? output_blob?.name.split("/").at(-1));
  return digest(JSON.stringify([data, files]));
}

/** Checks whether a node's version stands only for its data, so that a rerun may leave its dependents fresh. */
export const hasCutoff = ({ cutoff }: Node, result: Pick<Outcome, "version"> | undefined): boolean =>
  cutoff || result?.version?.includes(".") === false;
