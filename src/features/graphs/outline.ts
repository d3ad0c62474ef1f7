// The view of a graph that anyone may see: its structure and settings, without its commands.

import { type Graph, hasLabels, type LabelFilter, type Node, namePattern, shownNode } from "../../core/graph/graph.js";
import { describeOptions } from "../../core/graph/sources.js";
import { limits } from "../../core/limits.js";
import type { NodeStatus } from "../../core/statuses.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { NotFoundError } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { graphNames, noRunsMessage } from "../runs/find.js";

export interface NodeOutline
  extends Pick<NodeStatus, "node" | "asset" | "assets" | "owner" | "tags" | "once" | "checks"> {
  readonly description: string | undefined;
  readonly operator: string;
  readonly mapped: boolean;
  readonly upstreams: readonly string[];
  /** The assets that the node reads from other graphs or from earlier partitions. */
  readonly sources: readonly string[];
  /** For each of `sources`, the options that say what it reads, such as `all` or `last 7`. Absent if none has any. */
  readonly source_options?: readonly (readonly string[])[];
}

export const outlineOf = (node: Node): NodeOutline => ({
  ...shownNode(node),
  description: node.description,
  operator: node.params.operator,
  mapped: node.each !== undefined,
  checks: node.check?.asset,
  upstreams: node.upstreams.map(({ name }) => name),
  sources: node.sources.map(({ asset }) => asset),
  source_options: node.sources.flatMap(describeOptions).length > 0 ? node.sources.map(describeOptions) : undefined,
});

/** Returns a graph's published definition, or else the definition of its last run. @throws NotFoundError */
export async function findGraph(app: AppContext, name: string): Promise<Graph> {
  const graph = namePattern.test(name) && (await definitionOf(app.records, name));
  if (!graph) throw new NotFoundError(await noRunsMessage(app, name));
  return graph;
}

/** Keeps the graphs that match a label filter, or that have a node which does. */
export async function withLabels(app: AppContext, names: string[], filter: LabelFilter): Promise<string[]> {
  if (filter.tag === undefined && filter.owner === undefined) return names;
  const graphs = await Promise.all(names.map((name) => definitionOf(app.records, name).catch(ignoreUnreadable)));
  return graphs.flatMap((graph) =>
    graph && [graph, ...graph.nodes].some((each) => hasLabels(each, filter)) ? graph.name : [],
  );
}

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
