// A checked graph: what every kind of definition becomes, and all that the engine knows of one.

import type { Alert } from "./alerts.js";
import { NotFoundError } from "./errors.js";
import { type Duration, type Params, templatesOf } from "./params.js";
import type { Hashes } from "./records.js";
import { envNamedIn, referencesOf, type Template, upstreamsNamedIn } from "./template.js";
import { clauses, didYouMean, quote, someOf } from "./text.js";
import type { Timeline } from "./timeline.js";
import type { Vars } from "./vars.js";

export const triggerRules = ["all_succeeded", "all_done", "one_failed"] as const;
export type TriggerRule = (typeof triggerRules)[number];

export interface RetryPolicy {
  /** Attempts after the first. */
  readonly retries: number;
  readonly on: "transient" | "any";
  readonly firstDelayMs: number;
}

/** Partitions of another graph's asset, or earlier ones of this graph's own. */
export interface AssetSource {
  /** What its consumers call it. */
  readonly name: string;
  readonly asset: string;
  readonly isOwn: boolean;
  /** Its newest success, whatever the partition. */
  readonly isLatest: boolean;
  readonly last: number | undefined;
  readonly offset: number;
  readonly timeout: Duration | undefined;
}

export interface Check {
  readonly asset: string;
  readonly severity: "error" | "warn";
  /** Of a `warn` check, the only exit status that is a warning. */
  readonly warnOn?: number | undefined;
}

export interface Labels {
  readonly owner: string | undefined;
  readonly tags: readonly string[];
}

/** A graph's keys, sorted, or the asset whose newest output they are. */
export type Keying = { readonly listed: readonly string[] } | { readonly from: string };

export interface Node {
  /** Its place in the file, and in `Graph.nodes`. */
  readonly index: number;
  readonly name: string;
  readonly description: string | undefined;
  /** The asset that its whole output is. Absent on a task node, and on one whose output is an object of assets. */
  readonly asset: string | undefined;
  /** All that it makes. */
  readonly assets: readonly string[];
  /** The assets that it takes out of such objects, each with its node's name. */
  readonly parts: readonly (readonly [asset: string, node: string])[];
  readonly labels: Labels;
  /** What it waits for: its inputs, and the checks that those must pass. */
  readonly upstreams: readonly Node[];
  /** The upstreams that it is made from. */
  readonly inputs: readonly Node[];
  readonly sources: readonly AssetSource[];
  /** On a node that is a check. */
  readonly check: Check | undefined;
  /** The nodes that check its asset. */
  readonly checks: readonly Node[];
  /** The names of nodes that wait for it without being made from it. After "!", one that a check does not hold back. */
  readonly blocks: readonly string[];
  readonly reads: readonly Template[];
  readonly writes: readonly Template[];
  /** Environment variables that count for it besides those that its templates name, and those that do not count. */
  readonly readsEnv: readonly string[];
  readonly ignoreEnv: readonly string[];
  /** Its version follows its output and files, so that making the same again leaves its dependents fresh. */
  readonly cutoff: boolean;
  readonly freshWithinMs: number | undefined;
  readonly dependents: readonly Node[];
  readonly rule: TriggerRule;
  /** After a success it runs again only when it is named. */
  readonly once: boolean;
  readonly inBackfills: boolean;
  /** A handler that runs again for each newer record of an upstream. */
  readonly rearms: boolean;
  readonly params: Params<Template>;
  readonly each: Template | undefined;
  /** Its script has a schema for its output. */
  readonly hasSchema: boolean;
  readonly cwd: Template | undefined;
  readonly pool: string;
  readonly priority: number;
  readonly retry: RetryPolicy;
}

/** The code that a node's function or schema can reach. */
export interface FunctionCode {
  /** Hashes of its own text, and of that with all that it reaches. */
  readonly body: string;
  readonly helpers: string;
  /** The paths that this code mentions: where the script's top level runs it, and elsewhere. */
  readonly loads?: readonly string[] | undefined;
  readonly mentions?: readonly string[] | undefined;
  /** It uses an addon, which opens files unseen. */
  readonly native?: true | undefined;
}

export interface ScriptCode {
  /** Hashes of all the code that the functions share, and of each node's own. Results without `reach` go by these. */
  readonly helpers: string;
  readonly bodies: readonly string[];
  /** For each node, the place of its code among `functions`, or -1. Format 1 has neither. */
  readonly places?: readonly number[] | undefined;
  readonly functions?: readonly FunctionCode[] | undefined;
  /** By a node's place: a hash of the values that its function took from a loop or a call, and of all else that it reaches. */
  readonly captured?: Readonly<Record<number, string>> | undefined;
}

export interface Shipped {
  /** Of the files, packed. */
  readonly hash: string;
  /** For each pattern of `reads` that matches shipped files only: their hashes. */
  readonly reads: ReadonlyMap<string, Hashes>;
  /** The graph's own file, if it is among them. It counts as the definition, and not as a file. */
  readonly own?: string | undefined;
}

export interface Graph extends Timeline {
  readonly name: string;
  readonly description: string | undefined;
  readonly labels: Labels;
  /** The defaults. */
  readonly vars: Vars | undefined;
  readonly keying: Keying | undefined;
  /** How many partitions before its own a firing makes again. */
  readonly lookback: number;
  readonly catchupMs: number | undefined;
  readonly maxActiveRuns: number | undefined;
  /** Patterns, from the graph's folder, of the files that `publish` ships. */
  readonly files: readonly string[];
  readonly shipped?: Shipped | undefined;
  readonly sources: readonly AssetSource[];
  readonly alerts: readonly Alert[];
  /** A daemon starts each partition once its sources exist. */
  readonly trigger: "sources" | undefined;
  /** A daemon remakes what a source that was made again leaves stale. */
  readonly refresh: boolean;
  readonly script?: ScriptCode | undefined;
  /** Names of variables whose values are secret. */
  readonly secrets: readonly string[];
  /** The hash of the code of a graph that a script built. */
  readonly bundle?: string | undefined;
  readonly nodes: readonly Node[];
  readonly byName: ReadonlyMap<string, Node>;
}

export const namePattern = /^[a-z0-9_]+$/;

export function edgeCount(graph: Graph): number {
  return graph.nodes.reduce((sum, node) => sum + node.inputs.length, 0);
}

export function assetsOf(graph: Graph): string[] {
  return graph.nodes.flatMap((node) => node.assets);
}

/** Its output is an object by asset name. */
export const hasParts = ({ asset, assets }: Node): boolean => asset === undefined && assets.length > 0;

export const shownLabels = ({ labels: { owner, tags } }: { readonly labels: Labels }): Partial<Labels> => ({
  owner,
  tags: tags.length > 0 ? tags : undefined,
});

export interface LabelFilter {
  /** Any of them will do. */
  readonly tag?: readonly string[] | undefined;
  readonly owner?: string | undefined;
}

export const hasLabels = ({ labels }: { readonly labels: Labels }, { tag, owner }: LabelFilter): boolean =>
  (owner === undefined || labels.owner === owner) && (!tag || tag.some((each) => labels.tags.includes(each)));

/** A node that can run though an upstream failed. */
export function isHandler(node: Node): boolean {
  return node.rule !== "all_succeeded" && node.upstreams.length > 0;
}

/** `from`, and everything that `step` leads to from there. */
export function reachable<T>(from: Iterable<T>, step: (each: T) => Iterable<T>): Set<T> {
  const found = new Set(from);
  // A Set's iterator also visits what is added on the way.
  for (const node of found) for (const next of step(node)) found.add(next);
  return found;
}

const orders = new WeakMap<Graph, readonly Node[]>();

/** Each node after its upstreams, and otherwise as in the file. */
export function inOrder(graph: Graph): readonly Node[] {
  const known = orders.get(graph);
  if (known) return known;
  const placed = new Set<Node>();
  for (const first of graph.nodes) {
    for (const stack = [first]; stack.length > 0; ) {
      const node = stack.at(-1) as Node;
      const unplaced = placed.has(node) ? [] : node.upstreams.filter((upstream) => !placed.has(upstream));
      if (unplaced.length === 0) placed.add(stack.pop() as Node);
      for (const upstream of unplaced.reverse()) stack.push(upstream);
    }
  }
  const order = [...placed];
  orders.set(graph, order);
  return order;
}

const makers = new WeakMap<Graph, ReadonlyMap<string | undefined, Node>>();

export function nodeMaking(graph: Graph, asset: string): Node | undefined {
  if (!makers.has(graph))
    makers.set(graph, new Map(graph.nodes.flatMap((node) => node.assets.map((asset) => [asset, node]))));
  return makers.get(graph)?.get(asset);
}

export const readsOwnPast = ({ sources }: Graph): boolean => sources.some(({ isOwn }) => isOwn);

/** The nodes that are made from this one. Those that only wait for it are not. */
export function madeFrom(node: Node): readonly Node[] {
  const isAwaited = node.check !== undefined || node.blocks.length > 0;
  return isAwaited ? node.dependents.filter(({ inputs }) => inputs.includes(node)) : node.dependents;
}

/** The hash of its script's code, for a node that runs some: a function, or a schema. */
export function bundleOf({ bundle }: Graph, { params, hasSchema }: Node): string | undefined {
  return params.operator === "function" || hasSchema ? bundle : undefined;
}

export const functionOf = ({ script }: Graph, { index }: Node): FunctionCode | undefined =>
  script?.functions?.[script.places?.[index] ?? -1];

/** These nodes, and all that they need. */
export function withUpstreams(nodes: Iterable<Node>): Set<Node> {
  return reachable(nodes, (node) => node.upstreams);
}

const renderedBy = (node: Node): Template[] => [...templatesOf(node.params), node.cwd ?? [], ...node.writes];

/** The names of the variables that its templates use. */
export function mentionedVars(node: Node): string[] {
  const references = [...renderedBy(node), ...node.reads, node.each ?? []].flatMap(referencesOf);
  return [...new Set(references.flatMap(({ source }) => (source.kind === "var" ? source.name : [])))].sort();
}

/** The names of the environment variables that its templates use. */
export function mentionedEnv(node: Node): string[] {
  return [...new Set([...renderedBy(node), node.each ?? []].flatMap(envNamedIn))];
}

/** Whether its task needs the graph file's folder. */
export function usesGraphDir(node: Node): boolean {
  return renderedBy(node)
    .flatMap(referencesOf)
    .some(({ text }) => text === "graph.dir");
}

/** The names of the upstreams whose outputs the node's parameters use. */
export function mentionedUpstreams(node: Node): Set<string> {
  return upstreamsNamedIn(renderedBy(node));
}

export function unknownNode(graph: Graph, name: string): string {
  const producer = nodeMaking(graph, name);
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
  if (!node) throw new NotFoundError(unknownNode(graph, name));
  return node;
}

/** The nearest assets that a node is made from, past task nodes, and its sources'. */
export function upstreamAssets(node: Node): string[] {
  const takers = reachable([node], ({ inputs }) => inputs.filter(({ assets }) => assets.length === 0));
  const takenFrom = ({ parts }: Node, input: Node): readonly string[] => {
    const taken = parts.flatMap(([asset, from]) => (from === input.name ? asset : []));
    return taken.length > 0 ? taken : input.assets;
  };
  const assets = [...takers].flatMap((each) => [
    ...each.sources.map(({ asset }) => asset),
    ...each.inputs.flatMap((input) => takenFrom(each, input)),
  ]);
  return [...new Set(assets)];
}
