import { limits } from "../../core/limits.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext } from "../context.js";
import { graphNames } from "../runs/find.js";

/** Returns the sorted owners and tags of all graphs and nodes, up to one page of each. */
export async function labelsInUse(app: AppContext): Promise<Record<"owners" | "tags", string[]>> {
  const [owners, tags] = [new Set<string>(), new Set<string>()];
  for (const name of await graphNames(app)) {
    const graph = await definitionOf(app.records, name).catch(ignoreUnreadable);
    for (const { labels } of graph ? [graph, ...graph.nodes] : []) {
      if (labels.owner) owners.add(labels.owner);
      for (const tag of labels.tags) tags.add(tag);
    }
  }
  const firstOf = (all: Set<string>): string[] => [...all].sort().slice(0, limits.pageItems);
  return { owners: firstOf(owners), tags: firstOf(tags) };
}
