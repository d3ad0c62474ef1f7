// The validated graph. Every kind of definition becomes one, and the engine knows nothing else about a definition.

import { getOrCreate } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import { NotFoundError } from "../../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import type { DeclaredPool, Hashes } from "../records/records.js";
import type { Timeline } from "../schedules/timeline.js";
import { envNamedIn, referencesOf, type Template, upstreamsNamedIn } from "../templates/parse.js";
import type { Alert } from "./alerts.js";
import { declarationOf, type Params } from "./operators.js";
import type { GraphSettings, NodeOptions } from "./options.js";
import type { Duration } from "./table.js";
import type { Vars } from "./vars.js";

export type RetryPolicy = NodeOptions["retry"];

/** A source: partitions of another graph's asset, or earlier partitions of an asset of this graph. */
export interface AssetSource {
  /** The name by which nodes consume the source. */
  readonly name: string;
  /** What fingerprints know the source by. It is its first name, and differs from the id of every node. */
  readonly id: string;
  /** A present or former name of the asset. */
  readonly asset: string;
  readonly isOwn: boolean;
  /** True if the source is the asset's newest successful partition. */
  readonly isLatest: boolean;
  /** True if the source is every partition that has been made. */
  readonly isAll: boolean;
  /** True if the source is those partitions of its window that have been made. */
  readonly isPartial: boolean;
  /** True if the source is null once it has not come within its timeout. */
  readonly isOptional: boolean;
  readonly last: number | undefined;
  readonly offset: number;
  readonly timeout: Duration | undefined;
}

export interface Check {
  readonly asset: string;
  readonly assetId: string;
  readonly severity: "error" | "warn";
  /** The only exit status that a `warn` check treats as a warning. */
  readonly warnOn?: number;
}

export interface Labels {
  readonly owner: string | undefined;
  readonly tags: readonly string[];
}

/** A graph's partition keys: a sorted list, or the asset whose newest output lists them. */
export type Keying = { readonly listed: readonly string[] } | { readonly from: string };

export interface Node extends NodeOptions {
  /** The node's position in the file and in `Graph.nodes`. */
  readonly index: number;
  readonly name: string;
  /** What the store knows the node by. It is the node's first name, so a rename leaves it the same. */
  readonly id: string;
  /** The old name of the node or its asset, or a map from present names to old ones. */
  readonly renamedFrom: string | ReadonlyMap<string, string> | undefined;
  readonly description: string | undefined;
  /** The asset that is the node's whole output. A task node has none, and nor has a node with a list of assets. */
  readonly asset: string | undefined;
  readonly assets: readonly string[];
  /** The ids of `asset` and `assets`. */
  readonly assetId: string | undefined;
  readonly assetIds: readonly string[];
  /** The assets that the node consumes from upstreams with several assets, each with that upstream's name. */
  readonly parts: readonly (readonly [asset: string, node: string])[];
  readonly labels: Labels;
  /** The nodes that this one waits for: its inputs, and the checks and tasks that block it. */
  readonly upstreams: readonly Node[];
  /** The upstreams whose outputs the node receives. */
  readonly inputs: readonly Node[];
  readonly sources: readonly AssetSource[];
  /** What the node checks, if it is a check. */
  readonly check: Check | undefined;
  /** The nodes that check this node's assets. */
  readonly checks: readonly Node[];
  /** The names of nodes that wait for this one without consuming it. `!NAME` exempts a consumer from a check. */
  readonly blocks: readonly string[];
  readonly reads: readonly Template[];
  readonly writes: readonly Template[];
  readonly dependents: readonly Node[];
  readonly params: Params<Template>;
  readonly each: Template | undefined;
  /** True if a script gives a schema for the node's output. */
  readonly hasSchema: boolean;
  readonly cwd: Template | undefined;
}

/** How code depends on a name that has changed: it still uses the `old` one, or may use the name as `data`. */
export type NameUse = "old" | "data";

/** The code that a node's function or schema can reach. */
export interface FunctionCode {
  /** The hash of the function's own text. `helpers` also covers all the code that it reaches. */
  readonly body: string;
  readonly helpers: string;
  /** The paths mentioned in code that runs while the script loads. `mentions` has those in the rest of the code. */
  readonly loads?: readonly string[];
  readonly mentions?: readonly string[];
  /** The environment variables that the code names. */
  readonly variables?: readonly string[];
  /** True if the code uses a native addon, whose file access cannot be traced. */
  readonly native?: true;
  /** True if the code may be any in the bundle. Its paths are then not listed here. */
  readonly reachesAll?: true;
  /** Set if the hashes depend on names that differ from their ids. */
  readonly names?: NameUse;
}

/** One builder call, as the running script made it. */
export interface BuiltNode {
  readonly kind: string;
  readonly name: unknown;
  /** The text of the node's function. */
  readonly text: string | undefined;
  readonly hasSchema?: boolean;
}

export interface ScriptCode {
  /** For each node, its index in `functions`, or -1. */
  readonly places: readonly number[];
  readonly functions: readonly FunctionCode[];
  /** By node index: a hash of the values that the function captured from its scope, and of the rest of its reach. */
  readonly captured?: Readonly<Record<number, string>>;
}

export interface PythonFunctionCode extends FunctionCode {
  /** The names of the inputs and assets for which the hashes have only a position. */
  readonly inputs?: readonly string[];
  readonly outputs?: readonly string[];
  /** The import names of the installed packages that the code uses. */
  readonly packages?: readonly string[];
  /** True if the code may use the names of its inputs as data. `seesOwnName` is for those of its node and graph. */
  readonly seesInputNames?: true;
  readonly seesOwnName?: true;
}

export interface PythonCode extends ScriptCode {
  /** The hash of the project's modules that the functions can import. */
  readonly bundle: string;
  readonly functions: readonly PythonFunctionCode[];
}

/** The files that `publish` stored with a graph. */
export interface ShippedFiles {
  /** The hash of the packed files. */
  readonly hash: string;
  /** The files' hashes, for each pattern of `reads` that matches only shipped files. */
  readonly reads: ReadonlyMap<string, Hashes>;
  /** The graph's own file, if it is shipped. It counts as the definition, and not as a file that nodes read. */
  readonly own?: string;
}

export interface Graph extends Timeline, GraphSettings {
  readonly name: string;
  /** What the store knows the graph by. Only `GraphNaming`, a task's State and a worker's folders use it. */
  readonly id: string;
  /** The name in the definition's file, if the graph has since been renamed. */
  readonly nameInFile?: string;
  readonly renamedFrom: string | undefined;
  readonly description: string | undefined;
  readonly labels: Labels;
  /** The vars' defaults. */
  readonly vars: Vars | undefined;
  readonly keying: Keying | undefined;
  /** The number of earlier partitions that each tick reruns. */
  readonly lookback: number;
  readonly shipped?: ShippedFiles;
  readonly sources: readonly AssetSource[];
  readonly alerts: readonly Alert[];
  /** The pools to which the graph gives a limit or a rate. */
  readonly pools?: readonly DeclaredPool[];
  /** Set if a script built the graph. */
  readonly language?: "typescript" | "python";
  /** The patterns that a script gave to `sqlFiles`. */
  readonly sqlFiles?: readonly string[];
  /** The code of a TypeScript graph, and the hash of its bundle. */
  readonly script?: ScriptCode;
  readonly bundle?: string;
  readonly python?: PythonCode;
  /** What `script` was computed from, if the graph was loaded from its file: the calls of this graph, and of all. */
  readonly inspected?: {
    readonly bundle: Uint8Array;
    readonly nodes: readonly BuiltNode[];
    readonly calls: readonly (readonly BuiltNode[])[];
    /** Computes `script` for this graph with its ids, as the code would read if they were its names. */
    scriptByIds(graph: Graph): ScriptCode;
    /** Computes `script` by names, for the bundle's code and its functions' texts after an edit. */
    scriptAfter(edit: (code: string) => string): ScriptCode;
  };
  readonly nodes: readonly Node[];
  readonly byName: ReadonlyMap<string, Node>;
  readonly byId: ReadonlyMap<string, Node>;
  /** The graph as its definition has it, if this one shows later names. Templates and code use the names in there. */
  readonly written?: Graph;
}

export const namePattern = /^[a-z0-9_]+$/;

export const edgeCount = (graph: Graph): number => graph.nodes.reduce((sum, node) => sum + node.inputs.length, 0);

export const hasQueries = ({ nodes }: Graph): boolean => nodes.some(({ params }) => params.operator === "sql");

export const assetsOf = (graph: Graph): string[] => graph.nodes.flatMap((node) => node.assets);

export const assetIdsOf = (graph: Graph): string[] => graph.nodes.flatMap((node) => node.assetIds);

/** Returns the id of one of a node's assets. */
export const assetIdIn = ({ assets, assetIds }: Node, asset: string): string =>
  assetIds === assets ? asset : (assetIds[assets.indexOf(asset)] ?? asset);

/** Checks whether a node's output is an object with a property for each of its assets. */
export const hasParts = ({ asset, assets }: Node): boolean => asset === undefined && assets.length > 0;

export const shownLabels = ({ labels: { owner, tags } }: { readonly labels: Labels }): Partial<Labels> => ({
  owner,
  tags: tags.length > 0 ? tags : undefined,
});

/** Returns the fields with which reports identify a node. */
export const shownNode = (node: Node) => ({
  node: node.name,
  asset: node.asset,
  assets: hasParts(node) ? node.assets : undefined,
  ...shownLabels(node),
  once: node.once || undefined,
});

/** Returns the fields with which reports give a node's pools. */
export const shownPools = ({ pool, pools }: Node) => ({ pool, pools: pools.length > 1 ? pools : undefined });

export interface LabelFilter {
  /** Tags of which at least one must match. */
  readonly tag?: readonly string[];
  readonly owner?: string;
}

export const hasLabels = ({ labels }: { readonly labels: Labels }, { tag, owner }: LabelFilter): boolean =>
  (owner === undefined || labels.owner === owner) && (!tag || tag.some((each) => labels.tags.includes(each)));

/** Checks whether a node is a handler: one that can run although an upstream failed. */
export function isHandler(node: Node): boolean {
  return node.rule !== "all_succeeded" && node.upstreams.length > 0;
}

const orders = new WeakMap<Graph, readonly Node[]>();

/** Returns the nodes with each one after its upstreams, and otherwise in file order. */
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

const producers = new WeakMap<Graph, ReadonlyMap<string | undefined, Node>>();

export function nodeProducing(graph: Graph, asset: string): Node | undefined {
  if (!producers.has(graph))
    producers.set(graph, new Map(graph.nodes.flatMap((node) => node.assets.map((asset) => [asset, node]))));
  return producers.get(graph)?.get(asset);
}

/** Returns the id of an asset that the graph produces. */
export function assetIdOf(graph: Graph, asset: string): string {
  const node = nodeProducing(graph, asset);
  return node ? assetIdIn(node, asset) : asset;
}

const producersById = new WeakMap<Graph, ReadonlyMap<string, Node>>();

export function nodeProducingId(graph: Graph, assetId: string): Node | undefined {
  const index = () => new Map(graph.nodes.flatMap((node) => node.assetIds.map((id) => [id, node])));
  return getOrCreate(producersById, graph, index).get(assetId);
}

/** Returns the first name of whatever has an id. */
export const firstNameOf = (id: string): string => id.replace(/-\d+$/, "");

/** Returns the name that a graph has for an asset, or else the asset's first name. */
export function assetNameOf(graph: Graph, assetId: string): string {
  const node = nodeProducingId(graph, assetId);
  return node?.assets[node.assetIds.indexOf(assetId)] ?? firstNameOf(assetId);
}

/** Returns the name that a graph has for a node, or else the node's first name. */
export const nodeNameOf = ({ byId }: Graph, id: string): string => byId.get(id)?.name ?? firstNameOf(id);

/** Returns a node as its definition has it, with the names that its templates use. */
export const asWritten = ({ written }: Graph, node: Node): Node => written?.nodes[node.index] ?? node;

export const readsOwnPast = ({ sources }: Graph): boolean => sources.some(({ isOwn }) => isOwn);

/** Returns the dependents that take a node as an input, without those that only wait for it. */
export function consumersOfNode(node: Node): readonly Node[] {
  const isAwaited = node.check !== undefined || node.blocks.length > 0;
  return isAwaited ? node.dependents.filter(({ inputs }) => inputs.includes(node)) : node.dependents;
}

/** Returns the hash of the script's bundle if a node runs code from it: a function or a schema. */
export function bundleOf({ bundle }: Graph, { params, hasSchema }: Node): string | undefined {
  return params.operator === "function" || hasSchema ? bundle : undefined;
}

/** Checks whether a node runs Python code in a runner: a function or a schema. */
export const isPythonNode = ({ language }: Graph, { params, hasSchema }: Node): boolean =>
  params.operator === "python" || (language === "python" && (params.operator === "function" || hasSchema));

export const pythonOf = ({ python }: Graph, { index }: Node): PythonFunctionCode | undefined =>
  python?.functions[python.places[index] ?? -1];

export const typeScriptOf = ({ script }: Graph, { index }: Node): FunctionCode | undefined =>
  script?.functions[script.places[index] ?? -1];

/** Returns the code of a node's function, or else of its schema. */
export const functionOf = (graph: Graph, node: Node): FunctionCode | undefined =>
  pythonOf(graph, node) ?? typeScriptOf(graph, node);

export const capturedBy = (graph: Graph, node: Node): string | undefined =>
  (pythonOf(graph, node) ? graph.python : graph.script)?.captured?.[node.index];

export function withUpstreams(nodes: Iterable<Node>): Set<Node> {
  return reachable(nodes, (node) => node.upstreams);
}

const renderedBy = (node: Node): Template[] => [
  ...declarationOf(node.params.operator).templates(node.params),
  node.cwd ?? [],
  ...node.writes,
];

/** Returns the names of the vars that a node's templates use. */
export function mentionedVars(node: Node): string[] {
  const references = [...renderedBy(node), ...node.reads, node.each ?? []].flatMap(referencesOf);
  return [...new Set(references.flatMap(({ source }) => (source.kind === "var" ? source.name : [])))].sort();
}

/** Checks whether the node's `each`, or any template that its task renders, has a reference. */
export const hasReferences = (node: Node): boolean =>
  node.each !== undefined || renderedBy(node).some((template) => template.some((part) => typeof part !== "string"));

export function mentionedEnv(node: Node): string[] {
  return [...new Set([...renderedBy(node), node.each ?? []].flatMap(envNamedIn))];
}

export function usesGraphDir(node: Node): boolean {
  return renderedBy(node)
    .flatMap(referencesOf)
    .some(({ text }) => text === "graph.dir");
}

export function mentionedUpstreams(node: Node): Set<string> {
  return upstreamsNamedIn(renderedBy(node));
}

export function unknownNode(graph: Graph, name: string): string {
  const producer = nodeProducing(graph, name);
  const names = graph.nodes.map((node) => node.name);
  const renamed = graph.byId.get(name);
  if (renamed) return `${graph.name} has no node ${quote(name)}; it was renamed to ${quote(renamed.name)}`;
  return clauses(
    `${graph.name} has no node ${quote(name)}`,
    producer
      ? `that asset is produced by the node ${quote(producer.name)}`
      : (didYouMean(name, names) ?? `its nodes are ${someOf(names, 8)}`),
  );
}

export function nodeNamed(graph: Graph, name: string): Node {
  const node = graph.byName.get(name);
  if (!node) throw new NotFoundError(unknownNode(graph, name));
  return node;
}

/** Returns the nearest assets upstream of a node, including those of sources. It looks through task nodes. */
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
