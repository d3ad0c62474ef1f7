import { type Definition, parseDefinition } from "../definition/toml.js";
import type { Graph } from "../model/graph.js";
import { blobNames } from "../model/keys.js";
import { type Blobs, StoreError } from "../store/store.js";

const cachedMax = 2000;

/** Stored definitions by hash. A run reads its graph from here, never from the user's file. */
export class Definitions {
  private readonly cache = new Map<string, Promise<Graph>>();

  constructor(private readonly blobs: Blobs) {}

  async put({ graph, hash, bytes }: Definition): Promise<void> {
    await this.blobs.put(blobNames.definition(hash), bytes);
    this.remember(hash, Promise.resolve(graph));
  }

  get(hash: string): Promise<Graph> {
    return this.cache.get(hash) ?? this.remember(hash, this.load(hash));
  }

  private remember(hash: string, graph: Promise<Graph>): Promise<Graph> {
    if (this.cache.size >= cachedMax) this.cache.clear();
    this.cache.set(hash, graph);
    graph.catch(() => this.cache.delete(hash));
    return graph;
  }

  private async load(hash: string): Promise<Graph> {
    const bytes = await this.blobs.get(blobNames.definition(hash));
    if (!bytes) throw new StoreError(`the store has lost the definition ${hash}; run or publish its file again`);
    return (await parseDefinition(`the stored definition ${hash.slice(0, 12)}`, bytes)).graph;
  }
}
