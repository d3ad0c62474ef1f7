// Decides the ids of a definition's nodes and sources, once its assets have theirs.

import { type AssetSource, assetIdOf, type Graph, type Node } from "../../core/graph/graph.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { nodeRenameOf, type Rename } from "../../core/renames/renamed-from.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { type Assignment, lineOf } from "./assignment.js";

const namesIn = ({ nodes, sources }: Graph): string[] => [...nodes, ...sources].map(({ name }) => name);

async function taskHasResults(assignment: Assignment, id: string): Promise<boolean> {
  const pattern = storeKeys.record({ graph: assignment.graph.name, partition: "*" }, { id, assetId: undefined });
  return (await assignment.newestResult(pattern)) !== undefined;
}

/** Gives a node the id of the earlier node that produced the same assets, since their results name that node. */
async function followAssets(assignment: Assignment): Promise<void> {
  const { graph, earlier, nodes, assets } = assignment;
  const idsOf = (node: Node): string[] => node.assets.map((asset) => assets.idOf(asset) as string);
  const keyOf = (ids: readonly string[]): string => ids.toSorted().join();
  let open = graph.nodes.filter((node) => node.assets.length > 0);
  for (const before of earlier) {
    const producers = new Map(before.nodes.map((node) => [keyOf(node.assetIds), node.id]));
    open = open.filter((node) => !nodes.offer(node.name, producers.get(keyOf(idsOf(node)))));
  }
  // The line may have been added late, when no recent definition has the asset any more.
  const late = earlier.length === 0 ? [] : open.filter(({ renamedFrom }) => renamedFrom !== undefined);
  const results = await mapConcurrently(late, (node) =>
    assignment.newestResult(keyPatterns.asset(idsOf(node)[0] ?? "")),
  );
  for (const [at, node] of late.entries()) {
    const id = results[at]?.node;
    if (id !== undefined && !graph.byName.has(nodes.table.nameOf(id) ?? "")) nodes.offer(node.name, id);
  }
}

/** Applies `renamed_from` to the nodes that their assets have not given an id. @throws UserError */
async function applyLines(assignment: Assignment, renames: readonly Rename[]): Promise<void> {
  const { graph, earlier, nodes, matched } = assignment;
  const applied: Rename[] = [];
  for (const rename of earlier.length > 0 || !nodes.table.isEmpty ? renames : []) {
    const { node, name, old } = rename;
    const given = nodes.idOf(name);
    if (given !== undefined || nodes.isApplied(name, old)) {
      if (given === undefined || given === old || assignment.isEarlierNode(old)) matched.add(lineOf(rename));
      continue;
    }
    // The line is about the asset, whose node has no earlier result.
    if (rename.isShared && matched.has(lineOf(rename)) && node.asset !== name) continue;
    const id = nodes.idOfOld(old, (present) => graph.byName.has(present));
    if (id === undefined || !(assignment.isEarlierNode(old) || (await taskHasResults(assignment, id)))) continue;
    matched.add(lineOf(rename));
    if (nodes.offer(name, id)) applied.push(rename);
  }
  for (const rename of applied) {
    const id = assignment.isEarlierNode(rename.name) ? nodes.holderOf(rename.name) : undefined;
    if (id !== undefined && !nodes.isTaken(id) && (await taskHasResults(assignment, id)))
      assignment.needConsentToReplace("node", rename);
  }
}

/** Returns the names of what is new, each with the id of what is gone, where only one of each has a key. */
function lonePairs<T extends Node | AssetSource>(
  assignment: Assignment,
  [now, keyNow]: readonly [readonly T[], (each: T) => string],
  [before, keyBefore]: readonly [readonly T[], (each: T) => string],
): [name: string, id: string][] {
  const { graph, nodes } = assignment;
  const namesBefore = new Set(before.map(({ name }) => name));
  const added = now.filter(
    ({ name }) => nodes.idOf(name) === undefined && !namesBefore.has(name) && !assignment.isEarlierNode(name),
  );
  if (added.length === 0) return [];
  const stillNamed = new Set(namesIn(graph).map((name) => nodes.table.idOf(name)));
  const gone = groupBy(
    before.filter(({ id }) => !nodes.isTaken(id) && !stillNamed.has(id)),
    keyBefore,
  );
  return [...groupBy(added, keyNow)].flatMap(([key, [one, second]]) => {
    const [removed, other] = gone.get(key) ?? [];
    return one && removed && !second && !other ? [[one.name, removed.id]] : [];
  });
}

/** Takes a new check for a renamed one if it is the only new check of its asset, and only one other is gone. */
async function followChecks(assignment: Assignment): Promise<void> {
  const { graph, earlier, nodes, assets } = assignment;
  const checksOf = (each: Graph): Node[] => each.nodes.filter(({ check }) => check);
  const assetNow = ({ check }: Node): string => assets.idOf(check?.asset ?? "") ?? "";
  const assetBefore = ({ check }: Node): string => check?.assetId ?? "";
  for (const before of earlier)
    for (const [name, id] of lonePairs(assignment, [checksOf(graph), assetNow], [checksOf(before), assetBefore]))
      if (!(await taskHasResults(assignment, name))) nodes.offer(name, id);
}

const windowOf = ({ isLatest, isAll, last, offset }: AssetSource): string => String([isLatest, isAll, last, offset]);

/** Gives a source the id of an earlier one that read the same partitions of the same asset. */
async function followSources(assignment: Assignment, before: Graph): Promise<void> {
  const { graph, nodes, assets } = assignment;
  type Key = (source: AssetSource, of: Graph) => string | number;
  const pair = (sources: readonly AssetSource[], keyNow: Key, keyBefore = keyNow): void => {
    const pairs = lonePairs(
      assignment,
      [sources, (source) => `${keyNow(source, graph)} ${windowOf(source)}`],
      [before.sources, (source) => `${keyBefore(source, before)} ${windowOf(source)}`],
    );
    for (const [name, id] of pairs) nodes.offer(name, id);
  };
  const idNow = ({ asset }: AssetSource): string => assets.idOf(asset) ?? assets.table.idOf(asset);
  pair(graph.sources, idNow, ({ asset, isOwn }) => (isOwn ? assetIdOf(before, asset) : assets.table.idOf(asset)));
  // A follower may be published before its producer. If the guess is wrong, the source's version shows it.
  const open = graph.sources.filter((source) => !source.isOwn);
  const owners = await mapConcurrently(open, (source) => assignment.ownerOf(idNow(source)));
  const unknown = open.filter((_, at) => owners[at] === undefined);
  pair(unknown, () => "");
  pair(unknown, (source, { sources }) => sources.indexOf(source));
}

/** Gives every node and source an id. Returns the lines that may be about nodes. @throws UserError */
export async function assignNodeIds(assignment: Assignment): Promise<Rename[]> {
  const { graph, earlier, nodes } = assignment;
  const renames = graph.nodes.flatMap((node) => nodeRenameOf(node) ?? []);
  await followAssets(assignment);
  await applyLines(assignment, renames);
  await followChecks(assignment);
  for (const before of earlier) if (before.sources.length > 0) await followSources(assignment, before);
  await nodes.assignRest(namesIn(graph));
  return renames;
}
