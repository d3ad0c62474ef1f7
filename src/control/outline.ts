// A graph as it may be shown to anyone: its shape and settings, and none of its commands.
import { NotFoundError } from "../model/errors.js";
import { type Graph, type Node, namePattern } from "../model/graph.js";
import { definitionOf } from "../records/producers.js";
import type { Control } from "./control.js";
import { noRunsOf } from "./find.js";

export interface NodeOutline {
  readonly node: string;
  readonly asset: string | undefined;
  readonly description: string | undefined;
  readonly operator: string;
  readonly mapped: boolean;
  readonly checks: string | undefined;
  readonly upstreams: readonly string[];
  /** The assets of other graphs, or of earlier partitions, that it reads. */
  readonly sources: readonly string[];
}

export const outlineOf = (node: Node): NodeOutline => ({
  node: node.name,
  asset: node.asset,
  description: node.description,
  operator: node.params.operator,
  mapped: node.each !== undefined,
  checks: node.check?.asset,
  upstreams: node.upstreams.map(({ name }) => name),
  sources: node.sources.map(({ asset }) => asset),
});

/** Its published definition, or else that of its last run. @throws NotFoundError */
export async function findGraph(control: Control, name: string): Promise<Graph> {
  const graph = namePattern.test(name) && (await definitionOf(control.records, name));
  if (!graph) throw new NotFoundError(await noRunsOf(control, name));
  return graph;
}
