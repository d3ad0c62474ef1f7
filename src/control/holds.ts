// Finds the assets that each failure or cancelled check blocks, in its own graph and in the graphs that read it.
import { type AssetSource, type Graph, type Node, reachable } from "../model/graph.js";
import { keyOf, withKey } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { partitionAt } from "../model/partition.js";
import type { Blocker } from "../model/statuses.js";
import { partitionsUsing } from "../model/windows.js";
import type { Control } from "./control.js";
import type { PlacedTrouble, RecentTroubles } from "./recent-runs.js";

export interface Holds {
  /** For each blocked asset, one failure that blocks it, preferably of the latest time. */
  readonly blockers: ReadonlyMap<string, Blocker>;
  /** Returns the sorted assets that a node's failures block. */
  heldBy(graph: string, node: string): string[];
}

interface Reader {
  readonly graph: Graph;
  readonly node: Node;
  readonly source: AssetSource;
  readonly producer: Graph;
}

/** If more of a reader's times than this read a failed partition, one of them is assumed to be blocked. */
const timesLookedAt = 64;

/** Returns the nodes that read each asset. A `latest` source uses an earlier success, so it is never blocked. */
function readersIn(graphs: readonly Graph[]): Map<string, Reader[]> {
  const readers = new Map<string, Reader[]>();
  const producers = new Map(graphs.flatMap((graph) => assetsIn(graph.nodes).map((asset) => [asset, graph] as const)));
  for (const graph of graphs)
    for (const node of graph.nodes)
      for (const source of node.sources.filter(({ isLatest }) => !isLatest)) {
        const reader = { graph, node, source, producer: producers.get(source.asset) ?? graph };
        if (!readers.get(source.asset)?.push(reader)) readers.set(source.asset, [reader]);
      }
  return readers;
}

/** Checks whether a failure blocks a reader. An old one does only if a run reads its time, or a trigger would. */
async function isNeeded(
  { records }: Control,
  { graph, source, producer }: Reader,
  failure: PlacedTrouble,
): Promise<boolean> {
  const { run, partition } = failure.listed;
  if (!run.bounds) return failure.isNewest;
  if (graph.partitioning.kind === "none") return true;
  const { kind: madeKind, timezone: madeZone } = producer.partitioning;
  const made = madeKind === "none" ? "none" : partitionAt(run.bounds.start_ms, madeKind, madeZone);
  const times = partitionsUsing(source, graph, producer, made);
  if (!times || times.length > timesLookedAt) return true;
  if (failure.isNewest || graph.trigger) return times.length > 0;
  const key = graph.keying && keyOf(partition);
  for (const time of times) {
    const found =
      graph.keying && key === undefined
        ? await records.keySets.get(keys.keysAt(graph.name, time))
        : await records.runs.get(keys.run({ graph: graph.name, partition: withKey(time, key) }));
    if (found) return true;
  }
  return false;
}

const assetsIn = (nodes: Iterable<Node>): string[] => [...nodes].flatMap(({ assets }) => assets);

/** For each asset, the failures that make it unusable. Reports name the first. */
type Unready = Map<string, readonly PlacedTrouble[]>;

/** Returns the assets downstream of a node that are blocked in a run where it failed. */
function blockedAfter(node: Node, failures: readonly PlacedTrouble[], { byNode }: RecentTroubles): Unready {
  const blocking = ({ name }: Node): PlacedTrouble[] => {
    const runs = new Set(byNode.get(name)?.flatMap(({ state, listed }) => (state === "blocked" ? listed : [])));
    return runs.size > 0 ? failures.filter(({ listed }) => runs.has(listed)) : [];
  };
  const [, ...after] = reachable([node], ({ dependents }) => dependents.filter((each) => blocking(each).length > 0));
  return new Map(after.flatMap((each) => each.assets.map((asset) => [asset, blocking(each)] as const)));
}

/** Follows the failures of the graphs in `causes` through all the `graphs`. */
export async function holdsAmong(
  control: Control,
  graphs: readonly Graph[],
  causes: Iterable<Graph>,
  troublesOf: (graph: Graph) => Promise<RecentTroubles>,
): Promise<Holds> {
  const readers = readersIn(graphs);
  const blockers = new Map<string, Blocker & { readonly isNewest: boolean }>();
  const held = new Map<string, Set<string>>();

  /** Adds the assets of other graphs that wait for those in `unusable`, each with the failure that blocks it first. */
  async function spread(unready: Unready): Promise<string[]> {
    const [reached, seen] = [[] as string[], new Set<Node>()];
    for (const [asset, failures] of unready) {
      for (const reader of readers.get(asset) ?? []) {
        if (seen.has(reader.node)) continue;
        for (const failure of failures) {
          if (!(await isNeeded(control, reader, failure))) continue;
          const after = reachable([reader.node], ({ dependents }) => dependents.filter((each) => !seen.has(each)));
          for (const node of after) seen.add(node);
          const named = [failure, ...failures.filter((other) => other !== failure)];
          for (const each of assetsIn(after)) if (!unready.has(each) && reached.push(each)) unready.set(each, named);
          break;
        }
      }
    }
    return reached;
  }

  for (const graph of causes) {
    const troubles = await troublesOf(graph);
    for (const [name, placed] of troubles.byNode) {
      const node = graph.byName.get(name);
      const failures = placed.filter(({ state }) => state === "failed" || state === "unchecked");
      const [first] = failures;
      if (!node || !first) continue;
      const own = blockedAfter(node, failures, troubles);
      const unusable = node.check?.severity === "error" ? [node.check.asset] : node.assets;
      const unready: Unready = new Map([...unusable.map((asset) => [asset, failures] as const), ...own]);
      const assets = new Set([...own.keys(), ...(await spread(unready))]);
      held.set(`${graph.name} ${name}`, assets);
      for (const asset of assets) {
        const { listed, isNewest } = unready.get(asset)?.[0] ?? first;
        const before = blockers.get(asset);
        if (!before || (isNewest && !before.isNewest))
          blockers.set(asset, { graph: graph.name, partition: listed.partition, node: name, isNewest });
      }
    }
  }
  return {
    blockers: new Map(Array.from(blockers, ([asset, { isNewest: _, ...blocker }]) => [asset, blocker])),
    heldBy: (graph, node) => [...(held.get(`${graph} ${node}`) ?? [])].sort(),
  };
}
