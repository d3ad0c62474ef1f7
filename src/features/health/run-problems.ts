// Finds the problems in one run: the nodes that failed or warned, and those that produced nothing.

import { type Graph, type Node, nodeProducing } from "../../core/graph/graph.js";
import type { NodeRecord } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { noNames } from "../../core/renames/name-table.js";
import { isWarning } from "../../core/runs/check-warnings.js";
import { succeededWithData } from "../../core/runs/kept-outcomes.js";
import { Readiness } from "../../core/runs/readiness.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { factIn, RunView } from "../../core/runs/run-view.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { lastFailureOf } from "../../storage/records/heads.js";
import { nodeNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { shorten } from "../../util/text.js";
import type { ListedRun } from "../runs/find.js";

export interface NodeProblem {
  /** `unchecked` marks a check that was cancelled after its asset was materialized. */
  readonly state: "failed" | "warned" | "unchecked" | "blocked" | "cancelled" | "skipped";
  readonly error?: string;
  readonly atMs?: number;
  /** The state of a failure's rerun, if one was requested. */
  readonly rerun?: "open" | "cancelled";
}

/** A run's problems, by node name. */
export type RunProblems = ReadonlyMap<string, NodeProblem>;

const none: RunProblems = new Map();
const errorCharacters = 2000;
const problemsCached = 100_000;

/** Caches the problems of finished runs, which do not change until an operation raises their epoch. */
const cacheByStore = new WeakMap<Records["store"], LruCache<string, RunProblems>>();
const warnChecks = new WeakMap<Graph, readonly Node[]>();

export const warnChecksOf = (graph: Graph): readonly Node[] =>
  getOrCreate(warnChecks, graph, () => graph.nodes.filter(({ check }) => check?.severity === "warn"));

/** Checks for a complete run without skips, whose only possible problems are warnings. */
const isPlain = ({ run }: ListedRun): boolean => run.state === "complete" && !run.has_skips;

/** Estimates how many results `problemsIn` reads, if the run has this definition. */
export const costOf = (graph: Graph, listed: ListedRun): number =>
  listed.run.state === "expired" ? 0 : isPlain(listed) ? warnChecksOf(graph).length : graph.nodes.length;

const failureOf = (node: Node, record: NodeRecord): NodeProblem => ({
  state: isWarning(node, record) ? "warned" : "failed",
  error: record.error && shorten(record.error, errorCharacters),
  atMs: record.terminated_at_ms,
});

async function recordsIn(records: Records, listed: ListedRun, nodes: readonly Node[]) {
  const entries = await mapConcurrently(nodes, async (node) => {
    const entry = await getTrimmed(records, storeKeys.record(listed, node));
    return entry?.value.run === listed.run.id && entry.value.node === node.id ? [[node, entry] as const] : [];
  });
  return entries.flat();
}

async function readWarnings(records: Records, listed: ListedRun, graph: Graph): Promise<RunProblems> {
  const counts = await loadCounts(records.blobs, listed.run);
  const problems = new Map<string, NodeProblem>();
  for (const [node, { value }] of await recordsIn(records, listed, warnChecksOf(graph)))
    if (value.status === "failed" && isCurrentRecord(value, listed.run.id, node, counts))
      problems.set(node.id, failureOf(node, value));
  return problems;
}

/** Returns a node's failure, which counts until an outcome other than a cancel replaces it. */
async function unresolvedFailure(records: Records, view: RunView, node: Node): Promise<NodeProblem | undefined> {
  const [record, state] = [view.recordOf(node), view.stateOf(node)];
  if (!record || state === "skipped" || state === "omitted") return undefined;
  const last = await lastFailureOf(records, record);
  if (!last) return undefined;
  return {
    ...failureOf(node, last),
    rerun: isCancelled(view, node) ? "cancelled" : view.isUnfinished(node) ? "open" : undefined,
  };
}

const isCancelled = (view: RunView, node: Node): boolean =>
  view.stateOf(node) === "cancelled" || (view.run.state === "cancelled" && view.isUnfinished(node));

function isUnchecked(view: RunView, node: Node): boolean {
  const producer = node.check && isCancelled(view, node) && nodeProducing(view.graph, node.check.asset);
  return producer ? succeededWithData(view.currentRecordOf(producer)) : false;
}

async function readAll(records: Records, listed: ListedRun, graph: Graph): Promise<RunProblems> {
  const { run, ...name } = listed;
  const counts = await loadCounts(records.blobs, run);
  // Task states are not read, since a mapped node may have very many.
  const view = new RunView(name, { value: run, revision: 0 }, counts, graph);
  for (const [node, entry] of await recordsIn(records, listed, graph.nodes)) view.setRecord(node, entry);
  const problems = new Map<string, NodeProblem>();
  for (const node of graph.nodes) {
    const failure = await unresolvedFailure(records, view, node);
    if (failure) problems.set(node.id, failure);
    else if (isUnchecked(view, node)) problems.set(node.id, { state: "unchecked", atMs: run.settled_at_ms });
  }
  // A node that waits for the rerun of a failure is still blocked.
  const readiness = new Readiness(graph, (node) => {
    const [state, record] = [problems.get(node.id)?.state, view.currentRecordOf(node)];
    if (state === "failed") return state;
    if (state === "unchecked") return "cancelled";
    return record ? factIn(node, record) : view.stateOf(node) === "omitted" ? "omitted" : undefined;
  });
  for (const node of graph.nodes.filter(({ id }) => !problems.has(id))) {
    const state =
      readiness.stateOf(node) === "blocked" ? "blocked" : isCancelled(view, node) ? "cancelled" : view.stateOf(node);
    if (state === "blocked" || state === "cancelled" || state === "skipped") problems.set(node.id, { state });
  }
  return problems;
}

async function cachedProblems(records: Records, listed: ListedRun, isOfWarnings: boolean): Promise<RunProblems> {
  const { run } = listed;
  if (run.state === "expired") return none;
  const cache = getOrCreate(cacheByStore, records.store, () => new LruCache(problemsCached));
  const id = [runLabel(listed), run.id, run.epoch, run.state, run.settled_at_ms, isOfWarnings].join();
  const known = cache.get(id);
  if (known) return known;
  const graph = await records.definitions.tryGet(run.definition);
  const nodes = graph && (isOfWarnings ? warnChecksOf(graph) : graph.nodes);
  if (!graph || !nodes?.length) return none;
  const problems = await (isOfWarnings ? readWarnings : readAll)(records, listed, graph).catch(ignoreUnreadable);
  // A cancelled run is not cached, since its tasks may still be ending.
  if (problems && (run.state === "complete" || run.state === "failed")) {
    cache.set(id, problems, 1 + problems.size);
  }
  return problems ?? none;
}

/** Keys problems by the nodes' present names. They are cached by id, which a rename leaves the same. */
async function byName(records: Records, { graph }: ListedRun, problems: RunProblems): Promise<RunProblems> {
  const table = problems.size > 0 ? (await nodeNames(records, graph)).table : noNames;
  return table.isEmpty ? problems : new Map(Array.from(problems, ([id, problem]) => [table.labelOf(id), problem]));
}

export const problemsIn = async (records: Records, listed: ListedRun): Promise<RunProblems> =>
  byName(records, listed, await cachedProblems(records, listed, isPlain(listed)));

/** Returns the names of the `warn` checks that have failed in a run. */
export async function warningsIn(records: Records, listed: ListedRun): Promise<string[]> {
  return [...(await byName(records, listed, await cachedProblems(records, listed, true)))].flatMap(
    ([name, { state }]) => (state === "warned" ? name : []),
  );
}
