// What is amiss in one run: the nodes that failed or warned, and those that made nothing.

import { inBatches } from "../model/batched-reads.js";
import type { Graph, Node } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import { Recent } from "../model/recent.js";
import type { NodeRecord } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { RunView } from "../model/run-view.js";
import { shorten } from "../model/text.js";
import { isWarning } from "../model/warnings.js";
import { unlessUnreadable } from "../records/definitions.js";
import { getAbridged } from "../records/outputs.js";
import type { Records } from "../records/records.js";
import { loadCounts } from "../records/values.js";
import type { ListedRun } from "./find.js";

export interface Trouble {
  readonly state: "failed" | "warned" | "blocked" | "cancelled" | "skipped";
  readonly error?: string | undefined;
  readonly atMs?: number | undefined;
}

/** By the nodes' names. */
export type Troubles = ReadonlyMap<string, Trouble>;

const none: Troubles = new Map();
const errorCharacters = 2000;
const troublesKept = 100_000;

/** A run that has settled stays as it is until a verb raises its epoch, so a server reads it once. */
const settled = new WeakMap<Records["store"], Recent<string, Troubles>>();
const warnChecks = new WeakMap<Graph, readonly Node[]>();

export function warnChecksOf(graph: Graph): readonly Node[] {
  const checks = warnChecks.get(graph) ?? graph.nodes.filter(({ check }) => check?.severity === "warn");
  warnChecks.set(graph, checks);
  return checks;
}

/** In such a run only a warning can be amiss. */
const isPlain = ({ run }: ListedRun): boolean => run.state === "complete" && !run.has_skips;

/** About how many records `troublesIn` reads, if the run has this definition. */
export const costOf = (graph: Graph, listed: ListedRun): number =>
  listed.run.state === "expired" ? 0 : isPlain(listed) ? warnChecksOf(graph).length : graph.nodes.length;

const failureOf = (node: Node, record: NodeRecord): Trouble => ({
  state: isWarning(node, record) ? "warned" : "failed",
  error: record.error && shorten(record.error, errorCharacters),
  atMs: record.terminated_at_ms,
});

async function read(records: Records, listed: ListedRun, graph: Graph, nodes: readonly Node[]): Promise<Troubles> {
  const { run, ...name } = listed;
  const counts = await loadCounts(records.blobs, run);
  const entries = await inBatches(nodes, async (node) => {
    const entry = await getAbridged(records, keys.record(name, node));
    return entry && isCurrent(entry.value, run.id, node, counts) ? [[node, entry] as const] : [];
  });
  const current = entries.flat();
  const troubles = new Map<string, Trouble>();
  for (const [node, { value }] of current)
    if (value.status === "failed") troubles.set(node.name, failureOf(node, value));
  if (nodes !== graph.nodes) return troubles;
  // Claims are left unread, since a mapped node may have very many.
  const view = new RunView(name, { value: run, revision: 0 }, counts, graph, undefined, undefined);
  for (const [node, entry] of current) view.setRecord(node, entry);
  for (const node of nodes) {
    const state = run.state === "cancelled" && view.isUnfinished(node) ? "cancelled" : view.stateOf(node);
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
  const troubles = await read(records, listed, graph, nodes).catch(unlessUnreadable);
  // The tasks of a cancelled run may still be ending.
  if (troubles && (run.state === "complete" || run.state === "failed")) {
    kept.set(id, troubles, 1 + troubles.size);
    kept.trim();
  }
  return troubles ?? none;
}

export const troublesIn = (records: Records, listed: ListedRun): Promise<Troubles> =>
  remembered(records, listed, isPlain(listed));

/** The names of the `warn` checks that have failed in it. */
export async function warningsIn(records: Records, listed: ListedRun): Promise<string[]> {
  return [...(await remembered(records, listed, true))].flatMap(([name, { state }]) =>
    state === "warned" ? name : [],
  );
}
