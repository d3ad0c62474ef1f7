// Finds the assets that each failure or cancelled check blocks, in its own graph and in the graphs that read it.

import type { AssetSource, Graph, Node } from "../../core/graph/graph.js";
import { needsEachPartition, startsOnSources } from "../../core/graph/sources.js";
import { partitionAt } from "../../core/partitions/partition.js";
import { partitionKeyOf, withKey } from "../../core/partitions/partition-keys.js";
import { partitionsUsing } from "../../core/partitions/windows.js";
import type { Blocker } from "../../core/statuses.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import type { AppContext } from "../context.js";
import type { RecentProblem, RecentProblems } from "./recent-runs.js";

export interface Blockers {
  /** For each blocked asset, one failure that blocks it, preferably of the latest period. */
  readonly byAsset: ReadonlyMap<string, Blocker>;
  /** Returns the sorted assets that a node's failures block. */
  blockedBy(graph: string, node: string): string[];
}

interface SourceUse {
  readonly graph: Graph;
  readonly node: Node;
  readonly source: AssetSource;
  readonly producer: Graph;
}

/** How many of a reader's periods are examined. If more read a failed partition, one is assumed to be blocked. */
const timesExamined = 64;

/** Returns the nodes that a failure of each asset can block. */
function readersIn(graphs: readonly Graph[]): Map<string, SourceUse[]> {
  const readers = new Map<string, SourceUse[]>();
  const producers = new Map(graphs.flatMap((graph) => assetsIn(graph.nodes).map((asset) => [asset, graph] as const)));
  for (const graph of graphs)
    for (const node of graph.nodes)
      for (const source of node.sources.filter(needsEachPartition)) {
        pushTo(readers, source.asset, { graph, node, source, producer: producers.get(source.asset) ?? graph });
      }
  return readers;
}

/** Checks whether a failure blocks a reader. An old one does only if a run reads its period, or a trigger would. */
async function blocksReader(
  { records }: AppContext,
  { graph, source, producer }: SourceUse,
  failure: RecentProblem,
): Promise<boolean> {
  const { run, partition } = failure.listed;
  if (!run.bounds) return failure.isNewest;
  if (graph.partitioning.kind === "none") return true;
  const { kind, timezone, weekStart } = producer.partitioning;
  const failedTime = kind === "none" ? "none" : partitionAt(run.bounds.start_ms, kind, timezone, weekStart);
  const times = partitionsUsing(source, graph, producer, failedTime);
  if (!times || times.length > timesExamined) return true;
  if (failure.isNewest || startsOnSources(graph)) return times.length > 0;
  const key = graph.keying && partitionKeyOf(partition);
  for (const time of times) {
    const found =
      graph.keying && key === undefined
        ? await keysAt(records, graph.name, time)
        : await records.getRun({ graph: graph.name, partition: withKey(time, key) });
    if (found) return true;
  }
  return false;
}

const assetsIn = (nodes: Iterable<Node>): string[] => [...nodes].flatMap(({ assets }) => assets);

/** For each asset, the failures that make it unusable. Reports name the first. */
type Unusable = Map<string, readonly RecentProblem[]>;

/** Returns the assets downstream of a node that are blocked in a run where it failed. */
function blockedAfter(node: Node, failures: readonly RecentProblem[], { byNode }: RecentProblems): Unusable {
  const blocking = ({ name }: Node): RecentProblem[] => {
    const runs = new Set(byNode.get(name)?.flatMap(({ state, listed }) => (state === "blocked" ? listed : [])));
    return runs.size > 0 ? failures.filter(({ listed }) => runs.has(listed)) : [];
  };
  const [, ...after] = reachable([node], ({ dependents }) => dependents.filter((each) => blocking(each).length > 0));
  return new Map(after.flatMap((each) => each.assets.map((asset) => [asset, blocking(each)] as const)));
}

/** Follows the failures of the graphs in `causes` through all the `graphs`. */
export async function findBlockers(
  app: AppContext,
  graphs: readonly Graph[],
  causes: Iterable<Graph>,
  problemsOf: (graph: Graph) => Promise<RecentProblems>,
): Promise<Blockers> {
  const readers = readersIn(graphs);
  const blockers = new Map<string, Blocker & { readonly isNewest: boolean }>();
  const blocked = new Map<string, Set<string>>();

  /** Adds the assets of other graphs that wait for those in `unusable`, each with the failure that blocks it first. */
  async function spread(unusable: Unusable): Promise<string[]> {
    const [reached, seen] = [[] as string[], new Set<Node>()];
    for (const [asset, failures] of unusable) {
      for (const reader of readers.get(asset) ?? []) {
        if (seen.has(reader.node)) continue;
        for (const failure of failures) {
          if (!(await blocksReader(app, reader, failure))) continue;
          const after = reachable([reader.node], ({ dependents }) => dependents.filter((each) => !seen.has(each)));
          for (const node of after) seen.add(node);
          const named = [failure, ...failures.filter((other) => other !== failure)];
          for (const each of assetsIn(after)) if (!unusable.has(each) && reached.push(each)) unusable.set(each, named);
          break;
        }
      }
    }
    return reached;
  }

  for (const graph of causes) {
    const problems = await problemsOf(graph);
    for (const [name, nodeProblems] of problems.byNode) {
      const node = graph.byName.get(name);
      const failures = nodeProblems.filter(({ state }) => state === "failed" || state === "unchecked");
      const [first] = failures;
      if (!node || !first) continue;
      const own = blockedAfter(node, failures, problems);
      const affected = node.check?.severity === "error" ? [node.check.asset] : node.assets;
      const unusable: Unusable = new Map([...affected.map((asset) => [asset, failures] as const), ...own]);
      const assets = new Set([...own.keys(), ...(await spread(unusable))]);
      blocked.set(`${graph.name} ${name}`, assets);
      for (const asset of assets) {
        const { listed, isNewest } = unusable.get(asset)?.[0] ?? first;
        const before = blockers.get(asset);
        if (!before || (isNewest && !before.isNewest))
          blockers.set(asset, { graph: graph.name, partition: listed.partition, node: name, isNewest });
      }
    }
  }
  return {
    byAsset: new Map(Array.from(blockers, ([asset, { isNewest: _, ...blocker }]) => [asset, blocker])),
    blockedBy: (graph, node) => [...(blocked.get(`${graph} ${node}`) ?? [])].sort(),
  };
}
