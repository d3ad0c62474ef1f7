// Caches the submissions of recently offered tasks. One may take 64 MiB and any number of runs may be open, so each is
// read only when its pool has room. A pool offers one node after another, so a small cache is enough.

import type { Blobs } from "../../storage/contract/blobs.js";
import { getValue } from "../../storage/records/blob-values.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { memoize } from "../../util/collections/memoize.js";
import type { Submission } from "./submission.js";

const bytesInPool = 16 * 1024 * 1024;
const bytesOfItem = 32;

interface Cached {
  readonly submission: Submission;
  readonly size: number;
}

export class SubmissionCache {
  private readonly cacheOf = memoize((_pool: string) => new LruCache<string, Cached>(bytesInPool));
  private readonly loading = new Map<string, Promise<Cached>>();

  constructor(private readonly blobs: Blobs) {}

  get(pool: string, blob: string): Submission | Promise<Submission> {
    const cached = this.cacheOf(pool).get(blob);
    if (cached) return this.keep(pool, blob, cached);
    const loading = this.loading.get(blob) ?? this.load(blob).finally(() => this.loading.delete(blob));
    this.loading.set(blob, loading);
    return loading.then((loaded) => this.keep(pool, blob, loaded));
  }

  release(pool: string, blob: string): void {
    this.cacheOf(pool).delete(blob);
  }

  private async load(blob: string): Promise<Cached> {
    const text = await getValue(this.blobs, blob);
    const submission: Submission = JSON.parse(text);
    // The largest must fit beside others, or every task in between would evict it.
    return { submission, size: Math.min(text.length + bytesOfItem * (submission.items?.length ?? 0), bytesInPool / 2) };
  }

  private keep(pool: string, blob: string, cached: Cached): Submission {
    const recent = this.cacheOf(pool);
    recent.set(blob, cached, cached.size);
    return cached.submission;
  }
}
