// The hashes of a script's code that its graphs' definitions hold.
import type { FunctionCode, ScriptCode } from "../model/graph.js";
import { analyseScript } from "./bodies.js";
import type { Bundle } from "./bundle.js";
import type { BuiltNode } from "./reach/calls.js";
import type { PackageSources } from "./reach/package-sources.js";
import { analyseReach } from "./reach/reach.js";

/** `graphs` has the nodes of each graph, and `sources` those of them all. */
export function scriptCodes(
  bundle: Bundle,
  graphs: readonly (readonly BuiltNode[])[],
  sources: readonly BuiltNode[],
  packages: PackageSources,
): ScriptCode[] {
  const { helpers, bodyOf } = analyseScript(bundle, [...graphs.flat(), ...sources]);
  const reachOf = analyseReach(bundle, graphs.flat(), packages);
  return graphs.map((nodes) => {
    // The nodes that a loop made mostly share their code.
    const known = new Map<FunctionCode, number>();
    const places = nodes.map((node) => {
      if (node.text === undefined && !node.hasSchema) return -1;
      const { code } = reachOf(node);
      return known.get(code) ?? known.set(code, known.size).size - 1;
    });
    return { helpers, bodies: nodes.map(bodyOf), places, functions: [...known.keys()] };
  });
}
