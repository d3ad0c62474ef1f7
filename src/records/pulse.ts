// A living process keeps renewing one key. Its claimed tasks and its leases hold for as long as that key exists.
import type { OnFault } from "../model/background.js";
import { randomId } from "../model/ids.js";
import { keys } from "../model/keys.js";
import { Pauses } from "../model/pauses.js";
import type { Presentation, PulseRecord } from "../model/records.js";
import { type Cancel, every, type World } from "../model/world.js";
import type { Records } from "./records.js";

export const pulsePeriodMs = 3000;
/** Outlasts the loss of a NATS server, yet a dead worker's tasks start elsewhere within twenty seconds. */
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

  /** How long the heartbeat is sure to last from now. */
  get leftMs(): number {
    return pulseTtlMs - Math.max(0, this.world.clock.now() - this.renewedAtMs);
  }

  /** True if the heartbeat may expire before its next renewal, so that a task claimed now could count as lost. */
  get isFailing(): boolean {
    return this.leftMs < 2 * pulsePeriodMs;
  }

  /** Waits for the renewal in progress, or starts one. */
  revive(): Promise<void> {
    return this.unwritten > 0 ? this.writing : this.renew();
  }

  async start(onFault: OnFault): Promise<void> {
    await this.renew();
    this.stopRenewing = every(this.world.clock, pulsePeriodMs, () => {
      if (this.unwritten === 0) this.renew().catch(onFault);
    });
  }

  /** Overwrites the key, so that it is never absent between renewals and returns after it has expired. */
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

/** Returns a process's heartbeat, unless it has expired or this machine sees the process and its tasks gone. */
export async function livePulse(records: Records, world: World, id: string): Promise<PulseRecord | undefined> {
  const pulse = (await records.pulses.get(keys.pulse(id)))?.value;
  return pulse && world.probe(pulse) !== "gone" ? pulse : undefined;
}
