// Tracks the processes that take from a fleet's queue, and the pools' limits, by watching the store.

import type { Cancel, Platform } from "../../core/platform.js";
import { PoolRules } from "../../core/pools/rules.js";
import { type HeartbeatRecord, slotsIn } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { watchPoolRules } from "../../storage/records/pool-rules.js";
import type { Records } from "../../storage/records/records.js";
import type { TypedChange } from "../../storage/records/typed-bucket.js";
import type { OnError } from "../../util/async/background.js";

/** A worker that joined or left, or undefined if a worker began to drain or a limit changed. */
export type RegistryChange =
  { readonly id: string; readonly heartbeat: HeartbeatRecord; readonly hasJoined: boolean } | undefined;

export class WorkerRegistry {
  onChange?: (change: RegistryChange) => void;
  private readonly workers = new Map<string, { readonly heartbeat: HeartbeatRecord; readonly seenAtMs: number }>();
  private readonly rules = new PoolRules();
  private readonly slotsByPool = new Map<string, number>();
  private stops: readonly Cancel[] = [];

  private constructor(private readonly platform: Platform) {}

  static async open(records: Records, platform: Platform, onError: OnError): Promise<WorkerRegistry> {
    const registry = new WorkerRegistry(platform);
    const watch = await records.heartbeats.watch({ pattern: keyPatterns.heartbeats, from: "current" }, (change) => {
      // A worker of format 1 that waited for the store to be created has not seen its format. This record stops it.
      if (change.op === "put" && change.value.fleet && change.value.format === undefined)
        records.pools.create(storeKeys.engineStop, null).catch(onError);
      else registry.heartbeatChanged(change);
    });
    watch.done.catch(onError);
    registry.stops = [
      () => watch.stop(),
      await watchPoolRules(records, registry.rules, () => registry.changed(undefined), onError),
    ];
    return registry;
  }

  slotsOf(pool: string): number {
    let slots = this.slotsByPool.get(pool);
    if (slots !== undefined) return slots;
    slots = 0;
    const { limit = Infinity, declaredLimit } = this.rules.termsOf(pool);
    for (const { heartbeat } of this.workers.values())
      if (!heartbeat.draining) slots += slotsIn(heartbeat.slots, pool, declaredLimit);
    slots = Math.min(slots, limit);
    this.slotsByPool.set(pool, slots);
    return slots;
  }

  /** Returns true if the worker's heartbeat was seen within its time to live. The watch may not report an expiry. */
  seemsAlive(worker: string): boolean {
    const { clock, timings } = this.platform;
    const known = this.workers.get(worker);
    if (!known || Math.abs(clock.now() - known.seenAtMs) >= timings.heartbeatTtlMs) return false;
    return this.platform.probe(known.heartbeat) !== "gone";
  }

  stop(): void {
    for (const stop of this.stops) stop();
  }

  private heartbeatChanged(change: TypedChange<HeartbeatRecord>): void {
    const id = lastKeyPart(change.key);
    const before = this.workers.get(id)?.heartbeat;
    if (change.op === "delete") {
      this.workers.delete(id);
      if (before) this.changed({ id, heartbeat: before, hasJoined: false });
    } else if (change.value.fleet) {
      this.workers.set(id, { heartbeat: change.value, seenAtMs: this.platform.clock.now() });
      if (!before) this.changed({ id, heartbeat: change.value, hasJoined: true });
      else if (before.draining !== change.value.draining) this.changed(undefined);
    }
  }

  private changed(change: RegistryChange): void {
    this.slotsByPool.clear();
    this.onChange?.(change);
  }
}
