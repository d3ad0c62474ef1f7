// Finds which processes are scheduling in a store.
import { keys } from "../model/keys.js";
import type { PulseRecord, RunName, RunRecord } from "../model/records.js";
import type { World } from "../model/world.js";
import { livePulse } from "./pulse.js";
import type { Records } from "./records.js";

/** Returns the heartbeat of a lease's holder, if that process is alive. */
export async function leaseHolder(records: Records, world: World, key: string): Promise<PulseRecord | undefined> {
  const lease = await records.leases.get(key);
  const holder = lease && (await livePulse(records, world, lease.value.holder));
  return holder && world.probe(holder) !== "dying" ? holder : undefined;
}

/** Returns the leading daemon, if it runs tasks itself or has a fleet. */
export async function workingDaemon(records: Records, world: World): Promise<PulseRecord | undefined> {
  const daemon = await leaseHolder(records, world, keys.daemonLease);
  return daemon?.slots || daemon?.fleet ? daemon : undefined;
}

/** Returns a message if a daemon still holds the leader's lease but has no heartbeat. */
export async function silentDaemon(records: Records): Promise<string | undefined> {
  const lease = await records.leases.get(keys.daemonLease);
  if (!lease || (await records.pulses.get(keys.pulse(lease.value.holder)))) return undefined;
  return "the last daemon was killed, or is held up, as by a full disk";
}

/** Returns true if the definition was ever published, in which case a daemon serves its runs. */
export async function wasPublished(records: Records, graph: string, definition: string): Promise<boolean> {
  return (await records.published.get(keys.published(graph, definition))) !== undefined;
}

/** Returns true if a process drives the run, or a daemon will. */
export async function isServed(records: Records, world: World, name: RunName, run: RunRecord): Promise<boolean> {
  if (await leaseHolder(records, world, keys.runLease(name))) return true;
  return (await workingDaemon(records, world)) !== undefined && wasPublished(records, name.graph, run.definition);
}
