// The graphs that a plan across graphs may use: the user's file, and every other graph as it is published.

import {
  type AssetSource,
  assetIdOf,
  type Graph,
  type Node,
  nodeProducing,
  nodeProducingId,
} from "../../core/graph/graph.js";
import type { Directories, GraphRecord } from "../../core/records/records.js";
import { lastKeyPart } from "../../core/records/store-keys.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getOrCreate, pushTo } from "../../util/collections/get-or-create.js";
import type { AppContext, HashedGraph } from "../context.js";
import { publishedDirs } from "../publishing/published.js";

export interface LinkedGraph extends HashedGraph {
  readonly dirs: Directories;
  /** Absent if the graph is the file's, and is not published. */
  readonly record: GraphRecord | undefined;
  readonly reader: SourceReader;
}

/** What produces a source. */
export interface Producer {
  readonly graph: Graph;
  /** The asset's id. */
  readonly asset: string;
  /** The graph and node that can remake the asset. Absent if no published definition has it. */
  readonly maker: { readonly linked: LinkedGraph; readonly node: Node } | undefined;
}

export interface Consumer {
  readonly linked: LinkedGraph;
  readonly source: AssetSource;
}

/** Takes the file as the producer of its assets, which the store may not know yet. */
class ReaderWithFile extends SourceReader {
  constructor(
    app: AppContext,
    consumer: Graph,
    private readonly file: Graph,
  ) {
    super(app, consumer);
  }

  override assetIdOf(asset: string): Promise<string> {
    return nodeProducing(this.file, asset) ? Promise.resolve(assetIdOf(this.file, asset)) : super.assetIdOf(asset);
  }

  override async producerOf(source: Pick<AssetSource, "asset">): Promise<Graph | undefined> {
    const stored = await super.producerOf(source);
    const isOfFile = stored ? stored.name === this.file.name : nodeProducing(this.file, source.asset);
    return isOfFile ? this.file : stored;
  }
}

export class LinkedGraphs {
  private readonly byName = new Map<string, Promise<LinkedGraph | undefined>>();
  private consumers: Promise<Map<Node, Consumer[]>> | undefined;

  private constructor(
    private readonly app: AppContext,
    readonly file: LinkedGraph,
  ) {
    this.byName.set(file.graph.name, Promise.resolve(file));
  }

  static async of(app: AppContext, { graph, hash }: HashedGraph, dirs: Directories): Promise<LinkedGraphs> {
    const record = await app.records.getGraph(graph.name);
    return new LinkedGraphs(app, { graph, hash, dirs, record, reader: new ReaderWithFile(app, graph, graph) });
  }

  async producerOf({
    linked,
    source,
  }: {
    linked: LinkedGraph;
    source: Pick<AssetSource, "asset">;
  }): Promise<Producer | undefined> {
    const graph = await linked.reader.producerOf(source);
    if (!graph) return undefined;
    const asset = await linked.reader.assetIdOf(source.asset);
    const published = await this.named(graph.name);
    const node = published && nodeProducingId(published.graph, asset);
    return { graph, asset, maker: node && { linked: published, node } };
  }

  /** Returns the sources, in all graphs, that read a node's assets. */
  async consumersOf(node: Node): Promise<readonly Consumer[]> {
    this.consumers ??= this.findConsumers();
    return (await this.consumers).get(node) ?? [];
  }

  /** Returns the graphs that have sources or partition keys, and the file's. */
  async dependents(): Promise<LinkedGraph[]> {
    const listed = await this.app.records.listGraphs();
    const names = listed.flatMap(({ key, value }) => (value.sources ? lastKeyPart(key) : []));
    const found: LinkedGraph[] = [];
    for (const name of new Set([this.file.graph.name, ...names])) {
      const linked = await this.named(name);
      if (linked) found.push(linked);
    }
    return found;
  }

  private async findConsumers(): Promise<Map<Node, Consumer[]>> {
    const found = new Map<Node, Consumer[]>();
    for (const linked of await this.dependents()) {
      for (const consumer of linked.graph.sources.map((source) => ({ linked, source }))) {
        // Such a producer is none of the plan's, whose definitions have all been read.
        const producer = await this.producerOf(consumer).catch(ignoreUnreadable);
        if (producer?.maker) pushTo(found, producer.maker.node, consumer);
      }
    }
    return found;
  }

  private named(name: string): Promise<LinkedGraph | undefined> {
    return getOrCreate(this.byName, name, async () => {
      const { app } = this;
      const record = await app.records.getGraph(name);
      if (!record) return undefined;
      const [hash, graph] = [record.definition, await app.records.definitions.get(record.definition)];
      const dirs = await publishedDirs(app, graph, hash);
      return dirs && { graph, hash, dirs, record, reader: new ReaderWithFile(app, graph, this.file.graph) };
    });
  }
}
