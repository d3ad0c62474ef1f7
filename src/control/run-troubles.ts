// Finds the problems in one run: the nodes that failed or warned, and those that produced nothing.

import { inBatches } from "../model/batched-reads.js";
import { type Graph, type Node, nodeMaking } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import { keys, runLabel } from "../model/keys.js";
import { Readiness } from "../model/readiness.js";
import { Recent } from "../model/recent.js";
import type { NodeRecord } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { factIn, RunView } from "../model/run-view.js";
import { shorten } from "../model/text.js";
import { isWarning } from "../model/warnings.js";
import { unlessUnreadable } from "../records/definitions.js";
import { lastUncancelled } from "../records/newest.js";
import { getAbridged } from "../records/outputs.js";
import type { Records } from "../records/records.js";
import { loadCounts } from "../records/values.js";
import type { ListedRun } from "./find.js";

export interface Trouble {
  /** `unchecked` marks a check that was cancelled after its asset was materialized. */
  readonly state: "failed" | "warned" | "unchecked" | "blocked" | "cancelled" | "skipped";
  readonly error?: string | undefined;
  readonly atMs?: number | undefined;
  /** The state of a failure's rerun, if one was requested. */
  readonly rerun?: "open" | "cancelled" | undefined;
}

/** A run's problems, by node name. */
export type Troubles = ReadonlyMap<string, Trouble>;

const none: Troubles = new Map();
const errorCharacters = 2000;
const troublesKept = 100_000;

/** Caches the problems of finished runs, which do not change until an operation raises their epoch. */
const settled = new WeakMap<Records["store"], Recent<string, Troubles>>();
const warnChecks = new WeakMap<Graph, readonly Node[]>();

export function warnChecksOf(graph: Graph): readonly Node[] {
  const checks = warnChecks.get(graph) ?? graph.nodes.filter(({ check }) => check?.severity === "warn");
  warnChecks.set(graph, checks);
  return checks;
}

/** Checks for a complete run without skips, whose only possible problems are warnings. */
const isPlain = ({ run }: ListedRun): boolean => run.state === "complete" && !run.has_skips;

/** Estimates how many results `problemsIn` reads, if the run has this definition. */
export const costOf = (graph: Graph, listed: ListedRun): number =>
  listed.run.state === "expired" ? 0 : isPlain(listed) ? warnChecksOf(graph).length : graph.nodes.length;

const failureOf = (node: Node, record: NodeRecord): Trouble => ({
  state: isWarning(node, record) ? "warned" : "failed",
  error: record.error && shorten(record.error, errorCharacters),
  atMs: record.terminated_at_ms,
});

async function recordsIn(records: Records, listed: ListedRun, nodes: readonly Node[]) {
  const entries = await inBatches(nodes, async (node) => {
    const entry = await getAbridged(records, keys.record(listed, node));
    return entry?.value.run === listed.run.id && entry.value.node === node.name ? [[node, entry] as const] : [];
  });
  return entries.flat();
}

async function readWarnings(records: Records, listed: ListedRun, graph: Graph): Promise<Troubles> {
  const counts = await loadCounts(records.blobs, listed.run);
  const troubles = new Map<string, Trouble>();
  for (const [node, { value }] of await recordsIn(records, listed, warnChecksOf(graph)))
    if (value.status === "failed" && isCurrent(value, listed.run.id, node, counts))
      troubles.set(node.name, failureOf(node, value));
  return troubles;
}

/** Returns a node's failure, which counts until another outcome replaces it. A requested rerun or a cancel does not. */
async function standingFailure(records: Records, view: RunView, node: Node): Promise<Trouble | undefined> {
  const [record, state] = [view.recordOf(node), view.stateOf(node)];
  if (!record || state === "skipped" || state === "omitted") return undefined;
  const last = await lastUncancelled(records, record);
  if (last?.status !== "failed") return undefined;
  return {
    ...failureOf(node, last),
    rerun: isCancelled(view, node) ? "cancelled" : view.isUnfinished(node) ? "open" : undefined,
  };
}

const isCancelled = (view: RunView, node: Node): boolean =>
  view.stateOf(node) === "cancelled" || (view.run.state === "cancelled" && view.isUnfinished(node));

function isUnchecked(view: RunView, node: Node): boolean {
  const maker = node.check && isCancelled(view, node) && nodeMaking(view.graph, node.check.asset);
  return maker ? isDone(view.currentRecordOf(maker)) : false;
}

async function readAll(records: Records, listed: ListedRun, graph: Graph): Promise<Troubles> {
  const { run, ...name } = listed;
  const counts = await loadCounts(records.blobs, run);
  // Task states are not read, since a mapped node may have very many.
  const view = new RunView(name, { value: run, revision: 0 }, counts, graph, undefined, undefined);
  for (const [node, entry] of await recordsIn(records, listed, graph.nodes)) view.setRecord(node, entry);
  const troubles = new Map<string, Trouble>();
  for (const node of graph.nodes) {
    const failure = await standingFailure(records, view, node);
    if (failure) troubles.set(node.name, failure);
    else if (isUnchecked(view, node)) troubles.set(node.name, { state: "unchecked", atMs: run.settled_at_ms });
  }
  // A node that waits for the rerun of a failure is still blocked.
  const standing = new Readiness(graph, (node) => {
    const [state, record] = [troubles.get(node.name)?.state, view.currentRecordOf(node)];
    if (state === "failed") return state;
    if (state === "unchecked") return "cancelled";
    return record ? factIn(node, record) : view.stateOf(node) === "omitted" ? "omitted" : undefined;
  });
  for (const node of graph.nodes.filter(({ name }) => !troubles.has(name))) {
    const state =
      standing.stateOf(node) === "blocked" ? "blocked" : isCancelled(view, node) ? "cancelled" : view.stateOf(node);
    if (state === "blocked" || state === "cancelled" || state === "skipped") troubles.set(node.name, { state });
  }
  return troubles;
}

async function remembered(records: Records, listed: ListedRun, isOfWarnings: boolean): Promise<Troubles> {
  const { run } = listed;
  if (run.state === "expired") return none;
  const kept = settled.get(records.store) ?? new Recent<string, Troubles>(troublesKept);
  settled.set(records.store, kept);
  const id = [runLabel(listed), run.id, run.epoch, run.state, run.settled_at_ms, isOfWarnings].join();
  const known = kept.get(id);
  if (known) return known;
  const graph = await records.definitions.get(run.definition).catch(unlessUnreadable);
  const nodes = graph && (isOfWarnings ? warnChecksOf(graph) : graph.nodes);
  if (!graph || !nodes?.length) return none;
  const troubles = await (isOfWarnings ? readWarnings : readAll)(records, listed, graph).catch(unlessUnreadable);
  // A cancelled run is not cached, since its tasks may still be ending.
  if (troubles && (run.state === "complete" || run.state === "failed")) {
    kept.set(id, troubles, 1 + troubles.size);
    kept.trim();
  }
  return troubles ?? none;
}

export const troublesIn = (records: Records, listed: ListedRun): Promise<Troubles> =>
  remembered(records, listed, isPlain(listed));

/** Returns the names of the `warn` checks that have failed in a run. */
export async function warningsIn(records: Records, listed: ListedRun): Promise<string[]> {
  return [...(await remembered(records, listed, true))].flatMap(([name, { state }]) =>
    state === "warned" ? name : [],
  );
}
