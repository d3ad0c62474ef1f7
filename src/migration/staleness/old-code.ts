// Translates between a function's hashes in format 1 and its present ones. The present ones cannot be computed from a
// stored bundle, since they cover packages' sources and captured values. So both are computed from the graph's file.

import { bundleOf, functionOf, type Graph, type Node, namePattern } from "../../core/graph/graph.js";
import type { CodeHashes } from "../../core/records/records.js";
import { codeHashes, isSameCode } from "../../core/staleness/fingerprint.js";
import { namesOf } from "../../core/staleness/names.js";
import { decodeBundle } from "../../definition/typescript/bundle/bundle.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Baseline } from "./baseline.js";
import { convertScript } from "./old-scripts.js";

export const codeKey = (id: string, { code, helpers }: CodeHashes): string => `${id} ${code} ${helpers}`;

/** Returns the key of a node's code, if its definition was stored in format 1. */
export const oldCodeKey = (graph: Graph, node: Node): string | undefined =>
  bundleOf(graph, node) && functionOf(graph, node)?.reachesAll ? codeKey(node.id, codeHashes(graph, node)) : undefined;

type Edit = (code: string) => string;

const unedited: Edit = (code) => code;

/** Returns a script's graph as the first release would have loaded it, or undefined if it was not loaded from a file. */
async function withOldHashes(graph: Graph, edit: Edit): Promise<Graph | undefined> {
  const { inspected } = graph;
  if (!inspected) return undefined;
  const { format1Hashes } = await import("./format1-hashes.js");
  const { editedWith } = await import("../../definition/typescript/reach/script-hashes.js");
  const bundle = decodeBundle(inspected.bundle);
  const { helpers, bodyOf } = format1Hashes(
    { ...bundle, code: edit(bundle.code) },
    inspected.calls.flat().map(editedWith(edit)),
  );
  return { ...graph, script: convertScript({ helpers, bodies: inspected.nodes.map(editedWith(edit)).map(bodyOf) }) };
}

const oldGraphs = new WeakMap<Graph, Promise<Graph | undefined>>();

const oldGraphOf = (graph: Graph): Promise<Graph | undefined> =>
  getOrCreate(oldGraphs, graph, () => withOldHashes(graph, unedited));

/**
 * Returns an edit that undoes a graph's renames, for a script that was renamed before it was first seen. It is a guess,
 * and counts only where it gives the old hashes.
 */
function undoingRenames({ nodes, sources }: Graph): Edit | undefined {
  const assets = nodes.flatMap(({ assets, assetIds }) =>
    assets.map((name, at) => ({ name, id: assetIds[at] ?? name })),
  );
  const renamed = [...assets, ...nodes, ...sources].filter(({ name, id }) => name !== id && namePattern.test(id));
  const ids = new Map(renamed.map(({ name, id }) => [name, id]));
  // The bundler numbers the variables that share a name. Its comments that name each file must stay as they are.
  const undo = (word: string): string =>
    ids.get(word) ?? word.replace(/^\w+?(?=\d+$)/, (stem) => ids.get(stem) ?? stem);
  return ids.size > 0 ? (code) => code.replace(/^\/\/ .*|\w+/gm, undo) : undefined;
}

/** Adds the present hashes of the functions whose code is that of an old result or definition. */
export async function withPresentCodes(baseline: Baseline, graph: Graph): Promise<Baseline> {
  const { inspected, bundle } = graph;
  if (!inspected || baseline.bundle === bundle || !Object.values(baseline.codes).includes(null)) return baseline;
  const codes = { ...baseline.codes };
  const isRenamed = graph.nodes.some((node) => namesOf(graph, node));
  for (const edit of [unedited, undoingRenames(graph) ?? []].flat()) {
    const old = await (edit === unedited ? oldGraphOf(graph) : withOldHashes(graph, edit));
    // The old code used ids as names, so its hashes are those by names.
    const present = isRenamed ? { ...graph, script: inspected.scriptAfter(edit) } : graph;
    for (const node of graph.nodes) {
      const key = old && oldCodeKey(old, node);
      if (key && codes[key] === null) codes[key] = codeHashes(present, node);
    }
  }
  return { ...baseline, codes, bundle };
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
  const old = await oldGraphOf(graph);
  return old && codeHashes(old, node).code === hashes.code ? { ...hashes, code: now.code } : hashes;
}
