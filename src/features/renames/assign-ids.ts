// Decides the ids of a definition that a store has not seen: from `renamed_from`, from the names that the store
// remembers, and from the graph's earlier definitions.

import { assetsOf, type Graph, nodeProducing } from "../../core/graph/graph.js";
import type { NameTable } from "../../core/renames/name-table.js";
import type { Rename } from "../../core/renames/renamed-from.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import type { Records } from "../../storage/records/records.js";
import { clauses, didYouMean, plural, quote } from "../../util/text.js";
import { assignAssetIds } from "./asset-ids.js";
import { Assignment, lineOf } from "./assignment.js";
import type { AssignedIds, BindOptions } from "./bind.js";
import { IdAssigner } from "./id-assigner.js";
import { assignNodeIds } from "./node-ids.js";

export interface AssignContext extends BindOptions {
  readonly records: Records;
  readonly nodeNames: NameTable;
  readonly assetNames: NameTable;
  /** The hashes of the graph's latest definitions. */
  readonly recent: readonly string[];
}

const warningsMax = 5;

function warnOfUnmatched(
  { graph, earlier: [before], matched, warnings }: Assignment,
  renames: readonly Rename[],
): void {
  const unmatched = new Map(renames.flatMap((each) => (matched.has(lineOf(each)) ? [] : [[lineOf(each), each]])));
  if (!before || unmatched.size === 0) return;
  const gone = [...before.byName.keys(), ...assetsOf(before)].filter(
    (name) => !graph.byName.has(name) && !nodeProducing(graph, name),
  );
  for (const { node, old } of unmatched.values()) {
    const problem = `${graph.name}: the node ${quote(node.name)} is renamed from ${quote(old)}, but this store has no such node or asset to rename`;
    warnings.push(clauses(problem, warnings.length < warningsMax && didYouMean(old, gone)));
  }
}

/** @throws UserError for a rename that needs consent, or that cannot be made. */
export async function assignIds(context: AssignContext, graph: Graph): Promise<AssignedIds> {
  const { records, recent } = context;
  const hashes = new Set(recent.concat((recent.length > 0 && (await lastDefinition(records, graph.name))) || []));
  const stored = await Promise.all(Array.from(hashes, (hash) => records.definitions.tryGet(hash)));
  const earlier = stored.filter((each) => each !== undefined);
  const [nodes, assets] = [new IdAssigner(context.nodeNames), new IdAssigner(context.assetNames)];
  const assignment = new Assignment(records, graph, earlier, nodes, assets, context);
  const assetRenames = await assignAssetIds(assignment);
  const nodeRenames = await assignNodeIds(assignment);
  warnOfUnmatched(assignment, [...assetRenames, ...nodeRenames]);

  const { warnings } = assignment;
  const more = warnings.splice(warningsMax).length;
  const formerOf = (ids: IdAssigner, renames: readonly Rename[]) =>
    renames.map(({ name, old }) => [old, ids.idOf(name) as string] as const);
  return {
    ids: { nodes: nodes.differing, assets: assets.differing },
    former: { nodes: formerOf(nodes, nodeRenames), assets: formerOf(assets, assetRenames) },
    warnings: warnings.concat(more > 0 ? `${graph.name} has ${plural(more, "more such warning")}` : []),
  };
}
