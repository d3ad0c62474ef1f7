// Computes the code hashes that go into the definitions of TypeScript graphs.

import type { BuiltNode, FunctionCode, Graph, ScriptCode } from "../../../core/graph/graph.js";
import { digest } from "../../../core/staleness/fingerprint.js";
import {
  inputsSpelling,
  namesOf,
  outputSpelling,
  renamedItself,
  textOfSpelling,
} from "../../../core/staleness/names.js";
import { getOrCreate } from "../../../util/collections/get-or-create.js";
import type { Bundle } from "../bundle/bundle.js";
import type { PackageSources } from "../bundle/package-sources.js";
import { analyseReach, type FunctionHashes, type FunctionReach } from "./reach.js";

/** Returns the JSON of the variables that each requested node's function captured, or null where that is unknown. */
export type Capture = (
  graph: number,
  requests: readonly (readonly [node: number, names: readonly string[]])[],
) => Promise<readonly (string | null)[]>;

/** The most functions to inspect, which is slow. Past this, each node of a loop depends on the whole loop. */
const capturingMax = 1000;

type Rehashers = Pick<NonNullable<Graph["inspected"]>, "scriptByIds" | "scriptAfter">;

export interface ScriptHashes {
  readonly script: ScriptCode;
  readonly rehashers: Rehashers;
}

/** The JSON of the variables that each node's function captured, by the node's index. */
type CapturedValues = ReadonlyMap<number, string>;

function scriptCode(hashes: readonly (FunctionHashes | undefined)[], values: CapturedValues): ScriptCode {
  // The nodes that a loop created usually share their code.
  const known = new Map<FunctionCode, number>();
  const places = hashes.map((each) =>
    each ? (known.get(each.code) ?? known.set(each.code, known.size).size - 1) : -1,
  );
  const captured = Array.from(values, ([node, text]) => {
    const { captures, respell } = hashes[node] ?? {};
    return [node, digest(`${captures?.hash} ${respell ? JSON.stringify(respell(JSON.parse(text))) : text}`)];
  });
  return {
    places,
    functions: [...known.keys()],
    captured: captured.length > 0 ? Object.fromEntries(captured) : undefined,
  };
}

const reachesOf = (nodes: readonly BuiltNode[], reachOf: (node: BuiltNode) => FunctionReach) =>
  nodes.map((node) => (node.text === undefined && !node.hasSchema ? undefined : reachOf(node)));

function hashesByIds(graph: Graph, reaches: readonly (FunctionReach | undefined)[]): (FunctionHashes | undefined)[] {
  const known = new Map<FunctionReach, Map<string, FunctionHashes>>();
  return graph.nodes.map((node) => {
    const reach = reaches[node.index];
    if (!reach || !namesOf(graph, node)) return reach;
    const [inputs, output, renamed] = [inputsSpelling(node), outputSpelling(node), renamedItself(graph, node)];
    const own = (renamed.node ?? renamed.graph) && `${graph.name} ${node.name}`;
    const key = [textOfSpelling(inputs), inputs.keepsOrder, textOfSpelling(output), own].join();
    return getOrCreate(
      getOrCreate(known, reach, () => new Map()),
      key,
      () => reach.byIds({ inputs, output, own }),
    );
  });
}

/** Returns the functions that hash a graph anew. They analyse the bundle again, so that its tree need not be kept. */
function rehashers(
  bundle: Bundle,
  all: readonly BuiltNode[],
  packages: PackageSources,
  nodes: readonly BuiltNode[],
  values: CapturedValues,
): Rehashers {
  return {
    scriptByIds: (graph) =>
      scriptCode(hashesByIds(graph, reachesOf(nodes, analyseReach(bundle, all, packages))), values),
    scriptAfter(edit) {
      const code = edit(bundle.code);
      const reachOf = analyseReach({ ...bundle, code }, all.map(editedWith(edit)), packages);
      return scriptCode(reachesOf(nodes.map(editedWith(edit)), reachOf), code === bundle.code ? values : new Map());
    },
  };
}

export const editedWith =
  (edit: (code: string) => string) =>
  (node: BuiltNode): BuiltNode => ({ ...node, name: edit(String(node.name)), text: node.text && edit(node.text) });

/** Returns each graph's code hashes. `graphs` holds the nodes of each graph. */
export async function scriptHashes(
  bundle: Bundle,
  graphs: readonly (readonly BuiltNode[])[],
  packages: PackageSources,
  capture: Capture,
): Promise<ScriptHashes[]> {
  const built = graphs.flat();
  const reachOf = analyseReach(bundle, built, packages);
  const all: ScriptHashes[] = [];
  for (const [graph, nodes] of graphs.entries()) {
    const reaches = reachesOf(nodes, reachOf);
    const requests = reaches.flatMap((reach, node) => (reach?.captures ? [[node, reach.captures.names] as const] : []));
    const texts = requests.length > 0 && requests.length <= capturingMax ? await capture(graph, requests) : [];
    const values = new Map(requests.flatMap(([node], at) => (texts[at] ? [[node, texts[at]] as const] : [])));
    all.push({ script: scriptCode(reaches, values), rehashers: rehashers(bundle, built, packages, nodes, values) });
  }
  return all;
}
