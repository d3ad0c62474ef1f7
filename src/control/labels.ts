import { limits } from "../model/limits.js";
import { unlessUnreadable } from "../records/definitions.js";
import { definitionOf } from "../records/producers.js";
import type { Control } from "./control.js";
import { graphNames } from "./find.js";

/** Returns the sorted owners and tags of all graphs and nodes, up to one page of each. */
export async function labelsInUse(control: Control): Promise<Record<"owners" | "tags", string[]>> {
  const [owners, tags] = [new Set<string>(), new Set<string>()];
  for (const name of await graphNames(control)) {
    const graph = await definitionOf(control.records, name).catch(unlessUnreadable);
    for (const { labels } of graph ? [graph, ...graph.nodes] : []) {
      if (labels.owner) owners.add(labels.owner);
      for (const tag of labels.tags) tags.add(tag);
    }
  }
  const firstOf = (all: Set<string>): string[] => [...all].sort().slice(0, limits.pageItems);
  return { owners: firstOf(owners), tags: firstOf(tags) };
}
