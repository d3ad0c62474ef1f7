import { absent, type Entry } from "../storage/contract/records.js";
import type { KeyedQueue } from "../util/async/keyed-queue.js";
import { ChangedError, errorAt, type Place } from "./errors.js";
import type { Binding } from "./handle.js";
import { pause } from "./signals.js";

/** How long to keep trying. With the store's last try, this makes the 30 s that any call may take. */
const limitMs = 27_000;
const backOffMaxMs = 32;
const slowMs = 50;

interface Modification {
  readonly key: string;
  readonly ttlMs: number | undefined;
  /** Returns the new value, or undefined to write nothing. */
  change(stored: Entry | undefined): Promise<unknown>;
  readonly place: Place;
}

async function compareAndSet(
  { bucket, codec }: Binding,
  { key, ttlMs, change, place }: Modification,
  deadline: number,
  onSlow: () => void,
): Promise<Entry | undefined> {
  let allowedMs = 0;
  const isAbandoned = (): boolean => performance.now() > deadline + allowedMs;
  for (let conflicts = 0; conflicts === 0 || !isAbandoned(); conflicts++) {
    if (conflicts > 0) await pause(Math.random() * Math.min(backOffMaxMs, 2 ** conflicts));
    const stored = await bucket.get(key, { isAbandoned });
    const [began, timer] = [performance.now(), setTimeout(onSlow, slowMs)];
    const changed = await change(stored).finally(() => clearTimeout(timer));
    if (changed === undefined) return stored;
    // The first call of `change` does not count against the time limit.
    if (conflicts === 0) allowedMs = performance.now() - began;
    const value = await codec.encode(changed);
    const revision = await bucket.put(key, value, { expect: stored?.revision ?? absent, ttlMs, isAbandoned });
    if (revision !== "conflict") return { key, value, revision };
  }
  throw errorAt(
    ChangedError,
    place,
    "others kept changing it for as long as a call may take; try again, or use a lock",
  );
}

/**
 * Runs a modification after the connection's earlier ones of that key, or they would all conflict. A slow one lets the
 * next start, in case it is waiting for that one.
 */
export function modify(binding: Binding, queue: KeyedQueue, modification: Modification): Promise<Entry | undefined> {
  const deadline = performance.now() + limitMs;
  return new Promise((resolve, reject) => {
    const start = (startNext: () => void): void =>
      void compareAndSet(binding, modification, deadline, startNext).then(resolve, reject).finally(startNext);
    void queue.run(modification.key, () => new Promise<void>(start));
  });
}
