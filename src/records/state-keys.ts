// Reports when a State key gets a value. All waiters in one bucket share a watch.
import type { Background } from "../model/background.js";
import type { StateKey } from "../model/records.js";
import type { Cancel, Clock } from "../model/world.js";
import { StoreError } from "../store/store.js";
import type { Records } from "./records.js";

interface Watched {
  readonly waiters: Map<() => void, string>;
  readonly stopping: AbortController;
  readonly started: Promise<unknown>;
}

/** A worker may be allowed to read a key that this process may not. The worker then checks at this interval. */
const blindMs = 2000;

export class StateKeys {
  private readonly buckets = new Map<string, Watched>();

  constructor(
    private readonly records: Records,
    private readonly clock: Clock,
    private readonly background: Background,
  ) {}

  /** Calls `action` once the key has a value, or cannot be watched. The task's next check then reports the error. */
  whenSet({ bucket, key }: StateKey, action: () => void): Cancel {
    const watched = this.buckets.get(bucket) ?? this.watch(bucket);
    const { waiters, stopping, started } = watched;
    const leave = (): boolean => {
      const wasWaiting = waiters.delete(wake);
      if (wasWaiting && waiters.size === 0) {
        stopping.abort();
        this.buckets.delete(bucket);
      }
      return wasWaiting;
    };
    const wake = (): void => void (leave() && action());
    waiters.set(wake, key);
    const look = async (): Promise<void> => {
      await started;
      if (await this.records.stateBucket(bucket).get(key)) wake();
    };
    this.background.run(
      look().catch((error) => (error instanceof StoreError ? this.clock.after(blindMs, wake) : Promise.reject(error))),
    );
    return leave;
  }

  private watch(bucket: string): Watched {
    const [waiters, stopping] = [new Map<() => void, string>(), new AbortController()];
    const tell = (set?: string): void => {
      for (const [wake, key] of waiters) if (key === (set ?? key)) wake();
    };
    const started = this.records
      .stateBucket(bucket)
      .watch({ from: "now", signal: stopping.signal }, ({ key, value }) =>
        value === undefined ? undefined : tell(key),
      )
      .then((watch) => void watch.done.catch(() => tell()));
    const watched = { waiters, stopping, started };
    this.buckets.set(bucket, watched);
    return watched;
  }
}
