// A living process keeps one key alive. What it claimed or leased holds for as long as that key does.
import type { OnFault } from "../model/background.js";
import { randomId } from "../model/ids.js";
import { keys } from "../model/keys.js";
import { Pauses } from "../model/pauses.js";
import type { Presentation, PulseRecord } from "../model/records.js";
import { type Cancel, every, type World } from "../model/world.js";
import type { Records } from "./records.js";

export const pulsePeriodMs = 3000;
/** It outlasts the loss of a NATS server, and a dead worker's tasks still start elsewhere within twenty seconds. */
export const pulseTtlMs = 17_000;

export class Pulse {
  readonly id: string;
  readonly pauses: Pauses;
  onRenewed: (() => void) | undefined;
  private readonly startedAtMs: number;
  private renewedAtMs = -Infinity;
  private writing: Promise<void> = Promise.resolve();
  private unwritten = 0;
  private stopRenewing: Cancel | undefined;

  constructor(
    private readonly records: Records,
    private readonly world: World,
    private readonly present: () => Presentation,
  ) {
    this.id = randomId(world.random);
    this.startedAtMs = world.clock.now();
    this.pauses = new Pauses(world.clock, 2 * pulsePeriodMs);
  }

  /** How long it is sure to last from now. */
  get leftMs(): number {
    return pulseTtlMs - Math.max(0, this.world.clock.now() - this.renewedAtMs);
  }

  /** It has missed renewals, and may lapse before the next. What is claimed under it could be given up for lost. */
  get isFailing(): boolean {
    return this.leftMs < 2 * pulsePeriodMs;
  }

  /** Waits for the renewal that is under way, or makes one. */
  revive(): Promise<void> {
    return this.unwritten > 0 ? this.writing : this.renew();
  }

  async start(onFault: OnFault): Promise<void> {
    await this.renew();
    this.stopRenewing = every(this.world.clock, pulsePeriodMs, () => {
      if (this.unwritten === 0) this.renew().catch(onFault);
    });
  }

  /** Overwrites the key, so it is never absent in between, and comes back after a lapse. */
  renew(): Promise<void> {
    const write = async (): Promise<void> => {
      const renewed_at_ms = this.world.clock.now();
      const pulse = { ...this.present(), started_at_ms: this.startedAtMs, renewed_at_ms };
      await this.records.pulses
        .put(keys.pulse(this.id), pulse, { ttlMs: pulseTtlMs, ordered: true })
        .finally(() => this.unwritten--);
      this.renewedAtMs = renewed_at_ms;
      this.pauses.beat();
      this.onRenewed?.();
    };
    this.unwritten++;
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
