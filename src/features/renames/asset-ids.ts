// Decides the ids of a definition's assets, whose names are shared by all graphs of a store.

import { assetIdOf, assetsOf, nodeProducing } from "../../core/graph/graph.js";
import { keyPatterns } from "../../core/records/store-keys.js";
import { assetRenamesOf, type Rename } from "../../core/renames/renamed-from.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { followedAssets, publishedFollowers } from "../publishing/followed-assets.js";
import { type Assignment, lineOf } from "./assignment.js";

/** Applies `renamed_from`. Returns the lines, without those that turned out to be about a node only. */
async function applyLines(assignment: Assignment): Promise<Rename[]> {
  const { graph, assets, matched } = assignment;
  const isInUse = (name: string): boolean => nodeProducing(graph, name) !== undefined;
  const found = await mapConcurrently(graph.nodes.flatMap(assetRenamesOf), async (rename) => {
    if (assets.isApplied(rename.name, rename.old)) return { rename, isApplied: true };
    const id = assets.idOfOld(rename.old, isInUse);
    const owner = id && (await assignment.ownerOf(id));
    const isKnown = id && (owner || (await assignment.newestResult(keyPatterns.asset(id))));
    return isKnown ? { rename, id, owner } : { rename };
  });
  const [kept, applied]: [Rename[], Rename[]] = [[], []];
  for (const { rename, isApplied, id, owner } of found) {
    const { node, name, old } = rename;
    const isForeign = owner !== undefined && owner !== graph.name;
    const isOfNodeOnly = rename.isShared && node.name !== name && (isForeign || isInUse(old) || !id);
    if (isOfNodeOnly && !isApplied && assignment.isEarlierNode(old)) continue;
    kept.push(rename);
    if (isApplied || id) matched.add(lineOf(rename));
    if (isForeign) assignment.needConsent(`the asset ${quote(old)} belongs to the graph ${quote(owner)}`, "move it");
    if (assets.offer(name, id)) applied.push(rename);
  }
  await mapConcurrently(applied, (rename) => checkNewName(assignment, rename));
  return kept;
}

/** Refuses a rename that would hide the asset which has the new name now. @throws UserError */
async function checkNewName(assignment: Assignment, rename: Rename): Promise<void> {
  const { graph, assets } = assignment;
  const id = assets.holderOf(rename.name);
  if (id === undefined || assets.isTaken(id)) return;
  const owner = await assignment.ownerOf(id);
  if (owner !== undefined && owner !== graph.name)
    throw new UserError(
      `${graph.name}: the asset ${quote(rename.old)} cannot be renamed to ${quote(rename.name)}, which belongs to the graph ${quote(owner)}; choose another name, or rename that asset first`,
    );
  if (await assignment.newestResult(keyPatterns.asset(id))) assignment.needConsentToReplace("asset", rename);
}

/** Checks whether a former name means the asset that had it. In another graph it is the name of a new asset. */
async function mayResume(assignment: Assignment, name: string, id: string): Promise<boolean> {
  const { graph, earlier } = assignment;
  if (earlier.some((each) => nodeProducing(each, name) && assetIdOf(each, name) === id)) return true;
  return ((await assignment.ownerOf(id)) ?? graph.name) === graph.name;
}

/** Refuses a source that names one of the graph's own assets by a former name, which validation cannot know. */
function checkOwnSources({ graph, assets }: Assignment): void {
  for (const asset of followedAssets(graph)) {
    const id = assets.table.idOf(asset);
    const own = assets.isTaken(id) && assetsOf(graph).find((name) => assets.idOf(name) === id);
    if (own)
      throw new UserError(
        `${graph.name} reads ${quote(asset)}, which is its own asset ${quote(own)}; write the new name there too`,
      );
  }
}

/** Warns of the published graphs that read an asset by a name which is about to stand for another one. */
async function warnOfRedirected(assignment: Assignment): Promise<void> {
  const { graph, assets, warnings } = assignment;
  const moved = new Set(assetsOf(graph).filter((name) => assets.idOf(name) !== assets.table.idOf(name)));
  for (const follower of moved.size > 0 ? await publishedFollowers(assignment) : []) {
    for (const name of follower.name === graph.name ? [] : followedAssets(follower)) {
      if (moved.has(name) && (await assignment.ownerOf(assets.table.idOf(name))))
        warnings.push(
          `${follower.name} reads ${quote(name)}, which now names another asset; check that it means that one`,
        );
    }
  }
}

/** Gives every asset an id. Returns the lines that are about assets. @throws UserError */
export async function assignAssetIds(assignment: Assignment): Promise<Rename[]> {
  const renames = await applyLines(assignment);
  await assignment.assets.assignRest(assetsOf(assignment.graph), (name, id) => mayResume(assignment, name, id));
  checkOwnSources(assignment);
  await warnOfRedirected(assignment);
  return renames;
}
