// Computes the code hashes that go into the definitions of TypeScript graphs.

import type { FunctionCode, ScriptCode } from "../../../core/graph/graph.js";
import { digest } from "../../../core/staleness/fingerprint.js";
import type { Bundle } from "../bundle/bundle.js";
import type { PackageSources } from "../bundle/package-sources.js";
import type { BuiltNode } from "./calls.js";
import { analyseReach } from "./reach.js";

/** Returns the JSON of the variables that each requested node's function captured, or null where that is unknown. */
export type Capture = (
  graph: number,
  requests: readonly (readonly [node: number, names: readonly string[]])[],
) => Promise<readonly (string | null)[]>;

/** The most functions to inspect, which is slow. Past this, each node of a loop depends on the whole loop. */
const capturingMax = 1000;

/** Returns each graph's code hashes. `graphs` holds the nodes of each graph. */
export async function scriptHashes(
  bundle: Bundle,
  graphs: readonly (readonly BuiltNode[])[],
  packages: PackageSources,
  capture: Capture,
): Promise<ScriptCode[]> {
  const reachOf = analyseReach(bundle, graphs.flat(), packages);
  const codes: ScriptCode[] = [];
  for (const [graph, nodes] of graphs.entries()) {
    const reaches = nodes.map((node) => (node.text === undefined && !node.hasSchema ? undefined : reachOf(node)));
    // The nodes that a loop created usually share their code.
    const known = new Map<FunctionCode, number>();
    const places = reaches.map((reach) =>
      reach ? (known.get(reach.code) ?? known.set(reach.code, known.size).size - 1) : -1,
    );
    const requests = reaches.flatMap((reach, node) => (reach?.captures ? [[node, reach.captures.names] as const] : []));
    const values = requests.length > 0 && requests.length <= capturingMax ? await capture(graph, requests) : [];
    const captured = requests.flatMap(([node], at) =>
      values[at] ? [[node, digest(`${reaches[node]?.captures?.hash} ${values[at]}`)]] : [],
    );
    const functions = [...known.keys()];
    codes.push({
      places,
      functions,
      captured: captured.length > 0 ? Object.fromEntries(captured) : undefined,
    });
  }
  return codes;
}
