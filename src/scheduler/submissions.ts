// Caches the submissions of recently offered tasks. One may hold 64 MiB and any number of runs may be open, so each is
// read only when its pool has room. A pool offers one node after another, so a small cache is enough.
import { Recent } from "../model/recent.js";
import { getValue } from "../records/values.js";
import type { Blobs } from "../store/store.js";
import type { Submission } from "./submission.js";

const bytesInPool = 16 * 1024 * 1024;
const bytesOfItem = 32;

interface Kept {
  readonly submission: Submission;
  readonly size: number;
}

export class Submissions {
  private readonly pools = new Map<string, Recent<string, Kept>>();
  private readonly loading = new Map<string, Promise<Kept>>();

  constructor(private readonly blobs: Blobs) {}

  get(pool: string, blob: string): Submission | Promise<Submission> {
    const kept = this.pools.get(pool)?.get(blob);
    if (kept) return this.keep(pool, blob, kept);
    const loading = this.loading.get(blob) ?? this.load(blob).finally(() => this.loading.delete(blob));
    this.loading.set(blob, loading);
    return loading.then((loaded) => this.keep(pool, blob, loaded));
  }

  release(pool: string, blob: string): void {
    this.pools.get(pool)?.delete(blob);
  }

  private async load(blob: string): Promise<Kept> {
    const text = await getValue(this.blobs, blob);
    const submission: Submission = JSON.parse(text);
    // The largest must fit beside others, or every task in between would evict it.
    return { submission, size: Math.min(text.length + bytesOfItem * (submission.items?.length ?? 0), bytesInPool / 2) };
  }

  private keep(pool: string, blob: string, kept: Kept): Submission {
    const recent = this.pools.get(pool) ?? new Recent(bytesInPool);
    this.pools.set(pool, recent);
    recent.set(blob, kept, kept.size);
    recent.trim();
    return kept.submission;
  }
}
