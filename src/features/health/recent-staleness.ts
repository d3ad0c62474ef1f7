// Finds the stale results in a graph's recent runs.

import { type AssetSource, type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import { timeOf } from "../../core/partitions/partition-keys.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcome } from "../../core/runs/kept-outcomes.js";
import { withoutFinishedHandlers } from "../../core/staleness/finished-handlers.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { reachable } from "../../util/collections/reachable.js";
import type { AssetCatalogue } from "../assets/catalogue.js";
import type { AppContext } from "../context.js";
import type { ListedRun } from "../runs/find.js";
import { currentStored } from "../staleness/current-definition.js";
import { withCachedMetadata } from "../staleness/file-changes.js";
import { Planner } from "../staleness/planner.js";
import { partitionsRead } from "../triggers/source-status.js";
import { type RecentRuns, withinBudget } from "./recent-runs.js";

export interface RunStaleness {
  /** Why each stale node is stale, upstreams first. */
  readonly results: ReadonlyMap<string, string>;
  /** The nodes that have no result. */
  readonly missing: readonly string[];
}

export interface RecentStaleness extends RecentRuns {
  /** The partitions that are not up to date, in the order of the runs. */
  readonly byPartition: ReadonlyMap<string, RunStaleness>;
}

/** How much is examined: less than for failures, as a plan is expensive. `runs` excludes the latest period's. */
const bounds = { runs: 120, results: 10_000 };

/** Judges partitions as the grid does: by the published definition, or else by that of the first partition's run. */
export async function stalenessOf(
  app: AppContext,
  graph: string,
  partitions: readonly string[],
): Promise<Map<string, RunStaleness>> {
  const found = new Map<string, RunStaleness>();
  const [partition] = partitions;
  const current = partition === undefined ? undefined : await currentStored(app, { graph, partition });
  if (!current) return found;
  const planner = new Planner(withCachedMetadata(app), current.graph, current.dirs);
  for await (const [partition, whole, stored] of planner.planEach(partitions.toSorted(), {})) {
    const plan = withoutFinishedHandlers(whole);
    const [results, missing] = [new Map<string, string>(), [] as string[]];
    for (const [node, { kind, reason }] of plan) {
      if (kind !== "missing" && stored(node)?.status === "succeeded") results.set(node.name, reason);
      else missing.push(node.name);
    }
    if (plan.size > 0) found.set(partition, { results, missing });
  }
  return found;
}

export async function stalenessAmong(
  app: AppContext,
  { name, nodes }: Graph,
  recent: RecentRuns,
): Promise<RecentStaleness> {
  const newest = timeOf(recent.runs[0]?.partition ?? "");
  const few = withinBudget(recent, bounds.runs, ({ partition }) => (timeOf(partition) === newest ? 0 : 1));
  const examined = withinBudget(few, bounds.results, () => nodes.length);
  const partitions = examined.runs.flatMap(({ partition, run }) => (run.state === "expired" ? [] : partition));
  const found = await stalenessOf(app, name, partitions).catch(ignoreUnreadable);
  if (!found) return { runs: [], isCut: true, byPartition: new Map() };
  const entries = partitions.flatMap((partition) => {
    const staleness = found.get(partition);
    return staleness ? [[partition, staleness] as const] : [];
  });
  return { ...examined, byPartition: new Map(entries) };
}

interface StaleSource {
  /** The source's asset. */
  readonly asset: string;
  /** Names the result that is stale by its own plan, and says why. */
  readonly root: string;
}

/** A graph that has a stale result somewhere upstream of its sources. */
interface AffectedGraph {
  readonly reader: SourceReader;
  readonly runs: ReadonlyMap<string, ListedRun>;
  /** The answers so far, by partition and node. */
  readonly known: Map<string, StaleSource | undefined>;
}

/**
 * Follows staleness across runs, for one report. A plan takes a source as it is, but health also calls a result stale
 * if it was computed from a stale result of another run. Calls must not overlap.
 */
export class StaleSources {
  private readonly affected = new Map<Graph, AffectedGraph | undefined>();

  constructor(
    private readonly app: AppContext,
    private readonly catalogue: AssetCatalogue,
    private readonly ownOf: (graph: Graph) => Promise<RecentStaleness>,
  ) {}

  /** Returns a graph's own staleness together with the staleness that it inherits through its sources. */
  async addTo(graph: Graph): Promise<RecentStaleness> {
    const own = await this.ownOf(graph);
    if (!(await this.affectedGraph(graph))) return own;
    const [byPartition, nodes] = [new Map<string, RunStaleness>(), [...inOrder(graph)]];
    for (const { partition } of own.runs) {
      const planned = own.byPartition.get(partition);
      const results = new Map<string, string>();
      for (const node of nodes) {
        const reason = planned?.results.get(node.name);
        const inherited = reason === undefined ? await this.staleSourceOf(graph, partition, node) : undefined;
        if (reason !== undefined) results.set(node.name, reason);
        if (inherited) results.set(node.name, `it depends on ${inherited.asset}, and ${inherited.root}`);
      }
      if (planned || results.size > 0) byPartition.set(partition, { results, missing: planned?.missing ?? [] });
    }
    return { ...own, byPartition };
  }

  private async affectedGraph(graph: Graph): Promise<AffectedGraph | undefined> {
    if (this.affected.has(graph)) return this.affected.get(graph);
    const producersOf = ({ sources }: Graph): Graph[] =>
      sources.flatMap(({ asset }) => this.catalogue.producers.get(asset)?.[0] ?? []);
    this.affected.set(graph, undefined);
    for (const producer of reachable(producersOf(graph), producersOf)) {
      if (![...(await this.ownOf(producer)).byPartition.values()].some(({ results }) => results.size > 0)) continue;
      const runs = new Map((await this.ownOf(graph)).runs.map((listed) => [listed.partition, listed]));
      this.affected.set(graph, { reader: new SourceReader(this.app, graph), runs, known: new Map() });
      break;
    }
    return this.affected.get(graph);
  }

  private async staleSourceOf(graph: Graph, partition: string, node: Node): Promise<StaleSource | undefined> {
    const affected = await this.affectedGraph(graph);
    const [listed, id] = [affected?.runs.get(partition), `${partition} ${node.name}`];
    if (!affected || !listed || affected.known.has(id) || node.rule === "one_failed") return affected?.known.get(id);
    // This entry stops the recursion if sources form a cycle.
    affected.known.set(id, undefined);
    let found: StaleSource | undefined;
    for (const input of node.inputs) found ??= await this.staleSourceOf(graph, partition, input);
    for (const source of node.sources) found ??= await this.throughSource(affected.reader, partition, source);
    const record = found && (await getTrimmed(this.app.records, storeKeys.record(listed, node)))?.value;
    const isResult = record?.run === listed.run.id && record.status === "succeeded";
    if (isResult && !keepsOutcome(node, record, listed.run.backfilled)) affected.known.set(id, found);
    return affected.known.get(id);
  }

  private async throughSource(
    reader: SourceReader,
    partition: string,
    source: AssetSource,
  ): Promise<StaleSource | undefined> {
    const { asset } = source;
    const [producer, node] = this.catalogue.producers.get(asset) ?? [];
    if (!producer || !node) return undefined;
    const { byPartition } = await this.ownOf(producer);
    for (const each of (await partitionsRead(reader, source, partition).catch(ignoreUnreadable)) ?? []) {
      const reason = byPartition.get(each)?.results.get(node.name);
      const root =
        reason === undefined
          ? (await this.staleSourceOf(producer, each, node))?.root
          : `${node.name} of ${runLabel({ graph: producer.name, partition: each })} is stale: ${reason}`;
      if (root !== undefined) return { asset, root };
    }
    return undefined;
  }
}
