// Follows staleness across runs. A plan takes a source as it is, but health also calls a result stale if it was
// computed from a stale result of another run.
import { TaskError } from "../model/errors.js";
import { type AssetSource, type Graph, inOrder, type Node, reachable } from "../model/graph.js";
import { isKept } from "../model/kept.js";
import { keys, runLabel } from "../model/keys.js";
import { boundsIn } from "../model/timeline.js";
import { followsLatest } from "../model/windows.js";
import { unlessUnreadable } from "../records/definitions.js";
import { getAbridged } from "../records/outputs.js";
import { SourceReader } from "../records/sources.js";
import type { Catalogue } from "./assets.js";
import type { Control } from "./control.js";
import type { ListedRun } from "./find.js";
import type { RecentStaleness, Staleness } from "./recent-staleness.js";

interface Through {
  /** The source's asset. */
  readonly asset: string;
  /** Names the result that is stale by its own plan, and says why. */
  readonly root: string;
}

/** A graph that has a stale result somewhere upstream of its sources. */
interface Exposed {
  readonly reader: SourceReader;
  readonly runs: ReadonlyMap<string, ListedRun>;
  /** The answers so far, by partition and node. */
  readonly known: Map<string, Through | undefined>;
}

/** Follows staleness for one report. Its calls must not overlap. */
export class StaleSources {
  private readonly exposed = new Map<Graph, Exposed | undefined>();

  constructor(
    private readonly control: Control,
    private readonly catalogue: Catalogue,
    private readonly ownOf: (graph: Graph) => Promise<RecentStaleness>,
  ) {}

  /** Returns a graph's own staleness together with the staleness that it inherits through its sources. */
  async addTo(graph: Graph): Promise<RecentStaleness> {
    const own = await this.ownOf(graph);
    if (!(await this.exposureOf(graph))) return own;
    const [byPartition, nodes] = [new Map<string, Staleness>(), [...inOrder(graph)]];
    for (const { partition } of own.runs) {
      const planned = own.byPartition.get(partition);
      const results = new Map<string, string>();
      for (const node of nodes) {
        const reason = planned?.results.get(node.name);
        const through = reason === undefined ? await this.through(graph, partition, node) : undefined;
        if (reason !== undefined) results.set(node.name, reason);
        if (through) results.set(node.name, `it is made from ${through.asset}, and ${through.root}`);
      }
      if (planned || results.size > 0) byPartition.set(partition, { results, unmade: planned?.unmade ?? [] });
    }
    return { ...own, byPartition };
  }

  private async exposureOf(graph: Graph): Promise<Exposed | undefined> {
    if (this.exposed.has(graph)) return this.exposed.get(graph);
    const producersOf = ({ sources }: Graph): Graph[] =>
      sources.flatMap(({ asset }) => this.catalogue.makers.get(asset)?.[0] ?? []);
    this.exposed.set(graph, undefined);
    for (const producer of reachable(producersOf(graph), producersOf)) {
      if (![...(await this.ownOf(producer)).byPartition.values()].some(({ results }) => results.size > 0)) continue;
      const runs = new Map((await this.ownOf(graph)).runs.map((listed) => [listed.partition, listed]));
      this.exposed.set(graph, { reader: new SourceReader(this.control, graph), runs, known: new Map() });
      break;
    }
    return this.exposed.get(graph);
  }

  private async through(graph: Graph, partition: string, node: Node): Promise<Through | undefined> {
    const exposed = await this.exposureOf(graph);
    const [listed, id] = [exposed?.runs.get(partition), `${partition} ${node.name}`];
    if (!exposed || !listed || exposed.known.has(id) || node.rule === "one_failed") return exposed?.known.get(id);
    // This entry stops the recursion if sources form a cycle.
    exposed.known.set(id, undefined);
    let found: Through | undefined;
    for (const input of node.inputs) found ??= await this.through(graph, partition, input);
    for (const source of node.sources) found ??= await this.throughSource(exposed.reader, graph, partition, source);
    const record = found && (await getAbridged(this.control.records, keys.record(listed, node)))?.value;
    const isResult = record?.run === listed.run.id && record.status === "succeeded";
    if (isResult && !isKept(node, record, listed.run.backfilled)) exposed.known.set(id, found);
    return exposed.known.get(id);
  }

  private async throughSource(
    reader: SourceReader,
    graph: Graph,
    partition: string,
    source: AssetSource,
  ): Promise<Through | undefined> {
    const { asset } = source;
    const [producer, maker] = this.catalogue.makers.get(asset) ?? [];
    if (!producer || !maker || (source.isLatest && !followsLatest(graph))) return undefined;
    const standing = await reader
      .standing(source, { partition, bounds: boundsIn(graph, partition) })
      .catch((error) => (error instanceof TaskError ? undefined : unlessUnreadable(error)));
    const { byPartition } = await this.ownOf(producer);
    for (const each of !standing || "problem" in standing ? [] : standing.partitions) {
      const reason = byPartition.get(each)?.results.get(maker.name);
      const root =
        reason === undefined
          ? (await this.through(producer, each, maker))?.root
          : `${maker.name} of ${runLabel({ graph: producer.name, partition: each })} is stale: ${reason}`;
      if (root !== undefined) return { asset, root };
    }
    return undefined;
  }
}
