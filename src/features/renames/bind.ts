// Gives a definition from a file the ids by which a store knows its nodes and assets.

import { type Graph, nodeProducing } from "../../core/graph/graph.js";
import type { NamePairs } from "../../core/records/names.js";
import type { GraphIds } from "../../core/renames/relabel.js";
import { type Definition, hashOfCode, splitStored, withIds } from "../../definition/definition.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import { assetNames, nodeNames, updateNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";
import type { AppContext } from "../context.js";
import { storeGraphName } from "./graph-naming.js";

export interface BindOptions {
  /** Lets a rename take another graph's asset, or a name that has results of its own. */
  readonly takeAssets?: boolean;
  /** Warns of such a rename instead of refusing it, for a command that writes nothing. */
  readonly isPreview?: boolean;
  /** The graphs that are published in the same command. An asset that moves to one of them was not renamed. */
  readonly together?: readonly Graph[];
}

export interface Binding {
  /** The definition with its ids. Its hash differs from the file's if any id differs from its name. */
  readonly definition: Definition;
  readonly warnings: readonly string[];
  /** True if `record` changes what the name of an asset stands for. */
  readonly renamesAssets?: boolean;
  /** Makes the definition's names the present ones. Store it first. After a conflict it returns false: bind again. */
  record(): Promise<boolean>;
}

export interface AssignedIds {
  readonly ids: GraphIds;
  /** The old names that `renamed_from` gives, each with the id of what has the line. */
  readonly former: GraphIds;
  readonly warnings: readonly string[];
}

const noIds: GraphIds = { nodes: [], assets: [] };
const asNamed: AssignedIds = { ids: noIds, former: noIds, warnings: [] };

const nodePairs = ({ nodes, sources }: Graph): NamePairs => [...nodes, ...sources].map(({ name, id }) => [name, id]);

const assetPairs = ({ nodes }: Graph): NamePairs =>
  nodes.flatMap(({ assets, assetIds }) => assets.map((asset, at) => [asset, assetIds[at] as string] as const));

/** Returns the ids of the first stored definition that came from the same file. It parses none of them. */
async function idsOfSameFile(records: Records, file: string, hashes: readonly string[]): Promise<GraphIds | undefined> {
  for (const hash of hashes) {
    const origin = hash === file ? { file, ids: undefined } : await records.definitions.originOf(hash);
    if (origin?.file === file) return origin.ids ?? noIds;
  }
  return undefined;
}

/**
 * Binds a definition to a store. It writes nothing until `record` is called. `withGraphNames` must have given `app` the
 * graph's name.
 * @throws UserError
 */
export async function bind(app: AppContext, given: Definition, options: BindOptions = {}): Promise<Binding> {
  const { records } = app;
  // A stored definition that `run` resumes has its ids already.
  if (splitStored(given.bytes).bound) return { definition: given, warnings: [], record: async () => true };
  const { name } = given.graph;
  const [nodes, assets, published] = await Promise.all([
    nodeNames(records, name),
    assetNames(records),
    records.getGraph(name),
  ]);
  // A graph that has had only one definition has no record of its names.
  const latest = nodes.definition ?? published?.definition ?? (await lastDefinition(records, name));
  const recent = [...new Set([latest, published?.definition])].filter((hash) => hash !== undefined);
  const known = await idsOfSameFile(records, hashOfCode(given), recent);
  const isFirst = latest === undefined && assets.table.isEmpty && !given.graph.nodes.some((node) => node.renamedFrom);
  const context = { records, nodeNames: nodes.table, assetNames: assets.table, recent, ...options };
  const { ids, former, warnings } =
    known || isFirst
      ? { ...asNamed, ids: known ?? noIds }
      : await (await import("./assign-ids.js")).assignIds(context, given.graph);
  const graphId = records.naming?.idOf(name) ?? name;
  const all = { nodes: ids.nodes, assets: ids.assets, graph: graphId === name ? undefined : graphId };
  const definition = all.graph || ids.nodes.length + ids.assets.length > 0 ? await withIds(given, all) : given;

  async function record(): Promise<boolean> {
    const { graph, hash } = definition;
    await storeGraphName(app, name);
    const next = (kind: "nodes" | "assets", { table }: typeof nodes, pairsOf: typeof nodePairs) =>
      table.isEmpty && ids[kind].length + former[kind].length === 0 ? table : table.with(pairsOf(graph), former[kind]);
    const [nextAssets, nextNodes] = [next("assets", assets, assetPairs), next("nodes", nodes, nodePairs)];
    // The assets go first, since the graph's record says that the definition needs no further comparison.
    if (nextAssets !== assets.table && !(await updateNames(records, assets, nextAssets))) return false;
    const isRecorded = nextNodes === nodes.table && (latest ?? hash) === hash;
    return isRecorded || updateNames(records, nodes, nextNodes, hash);
  }
  const renamesAssets = ids.assets.some(([asset, id]) => assets.table.idOf(asset) !== id);
  const suggester = known || recent.length === 0 || options.isPreview ? undefined : await import("./suggestions.js");
  const hasMoved = ({ old }: { old: string }): boolean =>
    options.together?.some((other) => other.name !== name && nodeProducing(other, old)) ?? false;
  const suggestions = (await suggester?.suggestNodeRenames(app, definition.graph)) ?? [];
  const hints = suggester?.messagesOf(suggestions.filter((each) => !hasMoved(each))) ?? [];
  return { definition, warnings: [...warnings, ...hints], renamesAssets, record };
}
