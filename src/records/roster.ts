// Tracks the processes that take from a fleet's queue, and the pools' limits, by watching the store.
import type { OnFault } from "../model/background.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { type PulseRecord, slotsIn } from "../model/records.js";
import type { World } from "../model/world.js";
import type { Watch } from "../store/store.js";
import { pulseTtlMs } from "./pulse.js";
import type { Records } from "./records.js";
import type { TypedChange } from "./typed-bucket.js";

/** A worker that joined or left, or undefined if a worker began to drain or a limit changed. */
export type RosterChange =
  { readonly id: string; readonly pulse: PulseRecord; readonly hasJoined: boolean } | undefined;

export class Roster {
  onChange: ((change: RosterChange) => void) | undefined;
  private readonly pulses = new Map<string, PulseRecord>();
  private readonly heardAtMs = new Map<string, number>();
  private readonly limits = new Map<string, number>();
  private readonly slotsByPool = new Map<string, number>();
  private watches: readonly Watch[] = [];

  private constructor(private readonly world: World) {}

  static async open(records: Records, world: World, onFault: OnFault): Promise<Roster> {
    const roster = new Roster(world);
    roster.watches = await Promise.all([
      records.pulses.watch({ pattern: patterns.pulses, from: "current" }, (change) => roster.pulseChanged(change)),
      records.pools.watch({ pattern: patterns.pools, from: "current" }, (change) => {
        if (change.op === "put") roster.limits.set(change.key, change.value.limit);
        else roster.limits.delete(change.key);
        roster.changed(undefined);
      }),
    ]);
    for (const { done } of roster.watches) done.catch(onFault);
    return roster;
  }

  /** Returns how many of a pool's tasks can run at once. */
  slotsOf(pool: string): number {
    let slots = this.slotsByPool.get(pool);
    if (slots !== undefined) return slots;
    slots = 0;
    for (const pulse of this.pulses.values()) if (!pulse.draining) slots += slotsIn(pulse.slots, pool);
    slots = Math.min(slots, this.limits.get(keys.pool(pool)) ?? slots);
    this.slotsByPool.set(pool, slots);
    return slots;
  }

  /** Returns true if the worker's heartbeat was seen within its time to live. The watch may not report an expiry. */
  seemsAlive(worker: string): boolean {
    const pulse = this.pulses.get(worker);
    const silentMs = Math.abs(this.world.clock.now() - (this.heardAtMs.get(worker) ?? 0));
    return pulse !== undefined && silentMs < pulseTtlMs && this.world.probe(pulse) !== "gone";
  }

  stop(): void {
    for (const watch of this.watches) watch.stop();
  }

  private pulseChanged(change: TypedChange<PulseRecord>): void {
    const id = lastName(change.key);
    const before = this.pulses.get(id);
    if (change.op === "delete") {
      this.heardAtMs.delete(id);
      if (this.pulses.delete(id) && before) this.changed({ id, pulse: before, hasJoined: false });
    } else if (change.value.fleet) {
      this.pulses.set(id, change.value);
      this.heardAtMs.set(id, this.world.clock.now());
      if (!before) this.changed({ id, pulse: change.value, hasJoined: true });
      else if (before.draining !== change.value.draining) this.changed(undefined);
    }
  }

  private changed(change: RosterChange): void {
    this.slotsByPool.clear();
    this.onChange?.(change);
  }
}
