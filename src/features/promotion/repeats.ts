// Finds the task nodes that a daemon will repeat when assets change, since their graphs have `refresh`.

import { type AssetSource, consumersOfNode, type Graph, type Node } from "../../core/graph/graph.js";
import type { RunName } from "../../core/records/records.js";
import { assetIdFor } from "../../engine/sources/producers.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import type { AppContext } from "../context.js";

export interface RepeatedTask {
  readonly graph: string;
  readonly node: string;
}

/** A result that a promotion or an undo puts in place. */
export interface PlacedResult {
  readonly name: RunName;
  readonly node: Pick<Node, "id" | "assetIds">;
  /** False if its data is the same as that of the result that it replaces. */
  readonly isChanged: boolean;
}

interface Reader {
  readonly graph: Graph;
  readonly node: Node;
  readonly source: AssetSource;
}

/** Returns the nodes that a daemon refreshes when an asset changes, by the asset's id. */
async function readersByAsset({ records }: AppContext): Promise<Map<string, Reader[]>> {
  const readers = new Map<string, Reader[]>();
  for (const { value } of await records.listGraphs()) {
    const graph = value.sources === "followed" ? await records.definitions.tryGet(value.definition) : undefined;
    if (!graph?.refresh) continue;
    for (const node of graph.nodes.filter(({ once }) => !once))
      for (const source of node.sources)
        pushTo(readers, await assetIdFor(records, graph, source.asset), { graph, node, source });
  }
  return readers;
}

/** The answer covers all partitions, so a given one may be spared. */
export async function repeatedTasks(app: AppContext, results: readonly PlacedResult[]): Promise<RepeatedTask[]> {
  const readers = await readersByAsset(app);
  const placed = new Set(results.map(({ name, node }) => `${name.graph} ${node.id} ${name.partition}`));
  const changed = new Map<string, string[]>();
  for (const { name, node, isChanged } of results)
    for (const id of isChanged ? node.assetIds : []) pushTo(changed, id, name.partition);
  // A reader whose own results are put in place too has read the new data already.
  const hasRead = ({ graph, node, source }: Reader, partitions: readonly string[]): boolean =>
    !source.isLatest &&
    !source.isAll &&
    source.last === undefined &&
    source.offset === 0 &&
    partitions.every((partition) => placed.has(`${graph.name} ${node.id} ${partition}`));
  const refreshed = new Set(
    [...changed].flatMap(([id, partitions]) => readers.get(id)?.filter((each) => !hasRead(each, partitions)) ?? []),
  );
  const [seen, tasks] = [new Set<Node>(), [] as RepeatedTask[]];
  for (const { graph, node: first } of refreshed) {
    for (const node of reachable([first], (from) => consumersOfNode(from).filter(({ once }) => !once))) {
      if (seen.has(node)) continue;
      seen.add(node);
      for (const reader of node.assetIds.flatMap((id) => readers.get(id) ?? [])) refreshed.add(reader);
      if (node.assets.length === 0 && !node.check) tasks.push({ graph: graph.name, node: node.name });
    }
  }
  return tasks;
}
