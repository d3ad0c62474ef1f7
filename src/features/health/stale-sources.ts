// Follows staleness across runs. A plan takes a source as it is, but health also calls a result stale if it was
// computed from a stale result of another run.

import { type AssetSource, type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import { followsLatest } from "../../core/partitions/windows.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcome } from "../../core/runs/kept-outcomes.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { reachable } from "../../util/collections/reachable.js";
import { TaskError } from "../../util/errors.js";
import type { AssetCatalogue } from "../assets/catalogue.js";
import type { AppContext } from "../context.js";
import type { ListedRun } from "../runs/find.js";
import type { RecentStaleness, RunStaleness } from "./recent-staleness.js";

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

/** Follows staleness for one report. Its calls must not overlap. */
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
        if (inherited) results.set(node.name, `it is made from ${inherited.asset}, and ${inherited.root}`);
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
    for (const source of node.sources) found ??= await this.throughSource(affected.reader, graph, partition, source);
    const record = found && (await getTrimmed(this.app.records, storeKeys.record(listed, node)))?.value;
    const isResult = record?.run === listed.run.id && record.status === "succeeded";
    if (isResult && !keepsOutcome(node, record, listed.run.backfilled)) affected.known.set(id, found);
    return affected.known.get(id);
  }

  private async throughSource(
    reader: SourceReader,
    graph: Graph,
    partition: string,
    source: AssetSource,
  ): Promise<StaleSource | undefined> {
    const { asset } = source;
    const [producer, producingNode] = this.catalogue.producers.get(asset) ?? [];
    if (!producer || !producingNode || (source.isLatest && !followsLatest(graph))) return undefined;
    const status = await reader
      .status(source, { partition, bounds: boundsIn(graph, partition) })
      .catch((error) => (error instanceof TaskError ? undefined : ignoreUnreadable(error)));
    const { byPartition } = await this.ownOf(producer);
    for (const each of !status || "problem" in status ? [] : status.partitions) {
      const reason = byPartition.get(each)?.results.get(producingNode.name);
      const root =
        reason === undefined
          ? (await this.staleSourceOf(producer, each, producingNode))?.root
          : `${producingNode.name} of ${runLabel({ graph: producer.name, partition: each })} is stale: ${reason}`;
      if (root !== undefined) return { asset, root };
    }
    return undefined;
  }
}
