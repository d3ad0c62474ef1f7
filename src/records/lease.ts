// Says which process serves a run. It saves work and guards nothing: claims do that.
import { keys } from "../model/keys.js";
import type { PulseRecord, RunName } from "../model/records.js";
import type { World } from "../model/world.js";
import { livePulse } from "./pulse.js";
import { ordered, type Records } from "./records.js";

export type LeaseAttempt = { readonly release: () => Promise<unknown> } | { readonly holder: PulseRecord };

export async function tryLease(records: Records, world: World, run: RunName, self: string): Promise<LeaseAttempt> {
  const key = keys.runLease(run);
  for (;;) {
    const lease = await records.leases.get(key);
    const holder = lease && (await livePulse(records, world, lease.value.holder));
    if (holder) return { holder };
    const expect = await records.leases.update(key, { holder: self }, lease?.revision ?? 0, ordered);
    if (expect !== "conflict") return { release: () => records.leases.delete(key, { expect, ordered: true }) };
  }
}

export async function isServed(records: Records, world: World, run: RunName): Promise<boolean> {
  const lease = await records.leases.get(keys.runLease(run));
  const holder = lease && (await livePulse(records, world, lease.value.holder));
  return holder !== undefined && world.probe(holder) !== "dying";
}
