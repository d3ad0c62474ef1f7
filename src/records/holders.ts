// Who is at work on a store, as others see it.
import { keys } from "../model/keys.js";
import type { PulseRecord, RunName, RunRecord } from "../model/records.js";
import type { World } from "../model/world.js";
import { livePulse } from "./pulse.js";
import type { Records } from "./records.js";

/** The living holder of a lease. */
export async function leaseHolder(records: Records, world: World, key: string): Promise<PulseRecord | undefined> {
  const lease = await records.leases.get(key);
  const holder = lease && (await livePulse(records, world, lease.value.holder));
  return holder && world.probe(holder) !== "dying" ? holder : undefined;
}

/** The daemon that schedules, if it runs tasks or has workers to offer them to. */
export async function workingDaemon(records: Records, world: World): Promise<PulseRecord | undefined> {
  const daemon = await leaseHolder(records, world, keys.daemonLease);
  return daemon?.slots || daemon?.fleet ? daemon : undefined;
}

/** What there is to say of a daemon that took the lease, did not give it back, and has no pulse. */
export async function silentDaemon(records: Records): Promise<string | undefined> {
  const lease = await records.leases.get(keys.daemonLease);
  if (!lease || (await records.pulses.get(keys.pulse(lease.value.holder)))) return undefined;
  return "the last daemon was killed, or is held up, as by a full disk";
}

/** A daemon serves the runs of any definition that was published. */
export async function wasPublished(records: Records, graph: string, definition: string): Promise<boolean> {
  return (await records.published.get(keys.published(graph, definition))) !== undefined;
}

export async function isServed(records: Records, world: World, name: RunName, run: RunRecord): Promise<boolean> {
  if (await leaseHolder(records, world, keys.runLease(name))) return true;
  return (await workingDaemon(records, world)) !== undefined && wasPublished(records, name.graph, run.definition);
}
