// A checked graph: what every kind of definition becomes, and all that the engine knows of one.

import { UserError } from "./errors.js";
import { type Params, templatesOf } from "./params.js";
import { type Template, upstreamsNamedIn } from "./template.js";
import { clauses, didYouMean, quote, someOf } from "./text.js";
import type { Timeline } from "./timeline.js";

export const triggerRules = ["all_succeeded", "all_done", "one_failed"] as const;
export type TriggerRule = (typeof triggerRules)[number];

export interface RetryPolicy {
  /** Attempts after the first. */
  readonly retries: number;
  readonly on: "transient" | "any";
  readonly firstDelayMs: number;
}

export interface Node {
  /** Its place in the file, and in `Graph.nodes`. */
  readonly index: number;
  readonly name: string;
  readonly description: string | undefined;
  /** Absent on a task node. */
  readonly asset: string | undefined;
  readonly upstreams: readonly Node[];
  readonly dependents: readonly Node[];
  readonly rule: TriggerRule;
  readonly params: Params<Template>;
  readonly each: Template | undefined;
  /** Its script has a schema for its output. */
  readonly hasSchema: boolean;
  readonly cwd: Template | undefined;
  readonly pool: string;
  readonly priority: number;
  readonly retry: RetryPolicy;
}

export interface Graph extends Timeline {
  readonly name: string;
  readonly description: string | undefined;
  readonly catchupMs: number | undefined;
  readonly maxActiveRuns: number | undefined;
  /** Patterns, from the graph's folder, of the files that `publish` ships. */
  readonly files: readonly string[];
  /** The hash of those files. */
  readonly shipped?: string | undefined;
  /** Names of variables whose values are secret. */
  readonly secrets: readonly string[];
  /** The hash of the code of a graph that a script built. */
  readonly bundle?: string | undefined;
  readonly nodes: readonly Node[];
  readonly byName: ReadonlyMap<string, Node>;
}

export const namePattern = /^[a-z0-9_]+$/;

export function edgeCount(graph: Graph): number {
  return graph.nodes.reduce((sum, node) => sum + node.upstreams.length, 0);
}

export function assetsOf(graph: Graph): string[] {
  return graph.nodes.flatMap((node) => node.asset ?? []);
}

/** A node that can run though an upstream failed. */
export function isHandler(node: Node): boolean {
  return node.rule !== "all_succeeded" && node.upstreams.length > 0;
}

/** `from`, and everything that `step` leads to from there. */
export function reachable(from: Iterable<Node>, step: (node: Node) => readonly Node[]): Set<Node> {
  const found = new Set(from);
  // A Set's iterator also visits what is added on the way.
  for (const node of found) for (const next of step(node)) found.add(next);
  return found;
}

/** The hash of its script's code, for a node that runs some: a function, or a schema. */
export function bundleOf({ bundle }: Graph, { params, hasSchema }: Node): string | undefined {
  return params.operator === "function" || hasSchema ? bundle : undefined;
}

/** These nodes, and all that they need. */
export function withUpstreams(nodes: Iterable<Node>): Set<Node> {
  return reachable(nodes, (node) => node.upstreams);
}

/** The names of the upstreams whose outputs the node's parameters use. */
export function mentionedUpstreams(node: Node): Set<string> {
  return upstreamsNamedIn([...templatesOf(node.params), node.cwd ?? []]);
}

export function unknownNode(graph: Graph, name: string): string {
  const producer = graph.nodes.find((node) => node.asset === name);
  const names = [...graph.byName.keys()];
  return clauses(
    `${graph.name} has no node ${quote(name)}`,
    producer
      ? `that asset is made by the node ${quote(producer.name)}`
      : (didYouMean(name, names) ?? `its nodes are ${someOf(names, 8)}`),
  );
}

export function nodeNamed(graph: Graph, name: string): Node {
  const node = graph.byName.get(name);
  if (!node) throw new UserError(unknownNode(graph, name));
  return node;
}
