// Translates between a function's hashes in format 1 and its present ones. The present ones cannot be computed from a
// stored bundle, since they cover packages' sources and captured values. So both are computed from the graph's file.

import { bundleOf, functionOf, type Graph, type Node } from "../../core/graph/graph.js";
import type { CodeHashes } from "../../core/records/records.js";
import { codeHashes, isSameCode } from "../../core/staleness/fingerprint.js";
import { decodeBundle } from "../../definition/typescript/bundle/bundle.js";
import type { Baseline } from "./baseline.js";
import { convertScript } from "./old-scripts.js";

export const codeKey = (id: string, { code, helpers }: CodeHashes): string => `${id} ${code} ${helpers}`;

/** Returns the key of a node's code, if its definition was stored in format 1. */
export const oldCodeKey = (graph: Graph, node: Node): string | undefined =>
  bundleOf(graph, node) && functionOf(graph, node)?.reachesAll ? codeKey(node.id, codeHashes(graph, node)) : undefined;

const oldGraphs = new WeakMap<Graph, Graph>();

/** Returns a script's graph as the first release would have loaded it, or undefined if it was not loaded from a file. */
async function withOldHashes(graph: Graph): Promise<Graph | undefined> {
  const { inspected } = graph;
  if (!inspected || oldGraphs.has(graph)) return oldGraphs.get(graph);
  const { format1Hashes } = await import("./format1-hashes.js");
  const { helpers, bodyOf } = format1Hashes(decodeBundle(inspected.bundle), inspected.calls.flat());
  const old = { ...graph, script: convertScript({ helpers, bodies: inspected.nodes.map(bodyOf) }) };
  oldGraphs.set(graph, old);
  return old;
}

/** Adds the present hashes of the functions whose code is that of an old result or definition. */
export async function withPresentCodes(baseline: Baseline, graph: Graph): Promise<Baseline> {
  const isWanted = baseline.bundle !== graph.bundle && Object.values(baseline.codes).includes(null);
  const old = isWanted && (await withOldHashes(graph));
  if (!old) return baseline;
  const codes = { ...baseline.codes };
  for (const node of graph.nodes) {
    const key = oldCodeKey(old, node);
    if (key && codes[key] === null) codes[key] = codeHashes(graph, node);
  }
  return { ...baseline, codes, bundle: graph.bundle };
}

/** Returns the same code's hashes in the form that `graph` has, which is the old one if it was stored in format 1. */
export async function comparableCode<T extends CodeHashes>(
  { codes }: Baseline,
  graph: Graph,
  node: Node,
  hashes: T,
): Promise<T> {
  if (!hashes.helpers) return hashes;
  const [now, oldKey] = [codeHashes(graph, node), oldCodeKey(graph, node)];
  const present = codes[oldKey ?? codeKey(node.id, hashes)];
  if (oldKey) return present && isSameCode(present, hashes) ? { ...hashes, ...now } : hashes;
  if (present !== null) return present ? { ...hashes, ...present } : hashes;
  // The script was edited before it was first seen. The old hashes can still say whether that was in this function.
  const old = await withOldHashes(graph);
  return old && codeHashes(old, node).code === hashes.code ? { ...hashes, code: now.code } : hashes;
}
