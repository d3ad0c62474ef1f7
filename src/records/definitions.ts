import { unpackFiles } from "../definition/archive.js";
import { type Definition, parseStored, partsNamedIn } from "../definition/definition.js";
import { hashOfContent } from "../model/environment.js";
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { blobNames } from "../model/keys.js";
import type { Hashes } from "../model/records.js";
import { type Blobs, LostError, StoreError } from "../store/store.js";
import { readBlob } from "./values.js";

const cachedMax = 2000;
const shippedMax = 200;

/** Returns true for an error that concerns one graph or run, and not the whole store. */
export const isLocalFault = (error: unknown): error is UserError =>
  error instanceof LostError || (error instanceof UserError && !(error instanceof StoreError));

/** A `catch` handler that treats a lost or unreadable definition as absent. */
export function unlessUnreadable(error: unknown): undefined {
  if (!isLocalFault(error)) throw error;
}

/** Stored definitions by hash. A run reads its graph from here, never from the user's file. */
export class Definitions {
  private readonly cache = new Map<string, Promise<Graph>>();
  private readonly shipped = new Map<string, Promise<Hashes>>();

  constructor(private readonly blobs: Blobs) {}

  /** Stores the shipped files, which only a published definition needs. */
  async putFiles({ graph, files }: Definition): Promise<void> {
    if (graph.shipped && files) await this.blobs.put(blobNames.files(graph.shipped.hash), files);
  }

  async put({ graph, hash, bytes, bundle }: Definition): Promise<void> {
    if (graph.bundle && bundle) await this.blobs.put(blobNames.bundle(graph.bundle), bundle);
    await this.blobs.put(blobNames.definition(hash), bytes);
    this.remember(hash, Promise.resolve(graph));
  }

  get(hash: string): Promise<Graph> {
    return (
      this.cache.get(hash) ??
      this.remember(
        hash,
        this.whole(hash).then(({ graph }) => graph),
      )
    );
  }

  async whole(hash: string): Promise<Definition> {
    const bytes = await this.read(blobNames.definition(hash), `the definition ${hash}`);
    return parseStored(`the stored definition ${hash.slice(0, 12)}`, bytes);
  }

  bundle(hash: string): Promise<Uint8Array> {
    return this.read(blobNames.bundle(hash), `the bundle ${hash}`);
  }

  files(hash: string): Promise<Uint8Array> {
    return this.read(blobNames.files(hash), `the shipped files ${hash}`);
  }

  /** Returns the hash of each shipped file, by path. */
  hashesOfFiles(hash: string): Promise<Hashes> {
    const known = this.shipped.get(hash);
    if (known) return known;
    if (this.shipped.size >= shippedMax) this.shipped.clear();
    const hashes = this.files(hash).then((archive) =>
      Object.fromEntries(unpackFiles(archive).map(({ path, bytes }) => [path, hashOfContent(path, bytes)])),
    );
    this.shipped.set(hash, hashes);
    hashes.catch(() => this.shipped.delete(hash));
    return hashes;
  }

  /** Returns the names of the blobs that a stored definition needs. @throws DamagedError */
  async partsOf(hash: string): Promise<string[]> {
    const { bundle, shipped } = partsNamedIn((await this.blobs.get(blobNames.definition(hash))) ?? new Uint8Array());
    return [...(bundle ? [blobNames.bundle(bundle)] : []), ...(shipped ? [blobNames.files(shipped)] : [])];
  }

  private remember(hash: string, graph: Promise<Graph>): Promise<Graph> {
    if (this.cache.size >= cachedMax) this.cache.clear();
    this.cache.set(hash, graph);
    graph.catch(() => this.cache.delete(hash));
    return graph;
  }

  private read(name: string, what: string): Promise<Uint8Array> {
    return readBlob(this.blobs, name, what, "run or publish its file again");
  }
}
