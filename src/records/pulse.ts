// A living process keeps one key alive. What it claimed or leased holds for as long as that key does.
import type { OnFault } from "../model/background.js";
import { randomId } from "../model/ids.js";
import { keys } from "../model/keys.js";
import type { PulseRecord } from "../model/records.js";
import { type Cancel, every, type Whereabouts, type World } from "../model/world.js";
import type { Records } from "./records.js";

export const pulsePeriodMs = 3000;
/** A process may miss four renewals and keep its tasks. */
const pulseTtlMs = 15_000;

export class Pulse {
  readonly id: string;
  private readonly startedAtMs: number;
  private writing: Promise<void> = Promise.resolve();
  private stopRenewing: Cancel | undefined;

  constructor(
    private readonly records: Records,
    private readonly world: World,
    private readonly where: () => Whereabouts,
  ) {
    this.id = randomId(world.random);
    this.startedAtMs = world.clock.now();
  }

  async start(onFault: OnFault): Promise<void> {
    await this.renew();
    this.stopRenewing = every(this.world.clock, pulsePeriodMs, () => void this.renew().catch(onFault));
  }

  /** Overwrites the key, so it is never absent in between, and comes back after a lapse. */
  renew(): Promise<void> {
    const write = (): Promise<void> =>
      this.records.pulses.put(
        keys.pulse(this.id),
        { ...this.where(), started_at_ms: this.startedAtMs },
        { ttlMs: pulseTtlMs, ordered: true },
      );
    this.writing = this.writing.then(write, write);
    return this.writing;
  }

  async stop(): Promise<void> {
    this.stopRenewing?.();
    await this.writing;
    await this.records.pulses.delete(keys.pulse(this.id), { ordered: true });
  }
}

/** The pulse of a process, unless it has expired or this machine can see that the process and its tasks are gone. */
export async function livePulse(records: Records, world: World, id: string): Promise<PulseRecord | undefined> {
  const pulse = (await records.pulses.get(keys.pulse(id)))?.value;
  return pulse && world.probe(pulse) !== "gone" ? pulse : undefined;
}
