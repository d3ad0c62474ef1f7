// Detects from the heartbeats whether another machine's clock differs from this one's.
import { keys } from "../model/keys.js";
import type { PulseRecord } from "../model/records.js";
import { sleep } from "../model/world.js";
import { pulsePeriodMs, pulseTtlMs } from "../records/pulse.js";
import { livingPulses } from "./capacity.js";
import type { Control } from "./control.js";

/** The smallest difference that counts. A smaller one may just be the time that a write takes. */
const skewMs = 2000;
const lookMs = 250;

export interface Skew {
  readonly host: string;
  /** The difference, which is negative for a clock that is behind. */
  readonly aheadMs: number;
}

/**
 * Returns a clock's offset if two heartbeats in a row show that it is behind. One old timestamp proves nothing: its
 * writer or the write may have been delayed, or a full store may be unable to expire it.
 */
async function keepsLagging({ records, world }: Control, id: string, first: PulseRecord): Promise<number | undefined> {
  let [last, renewals, waitedMs] = [first.renewed_at_ms, 0, 0];
  while (waitedMs < pulsePeriodMs + skewMs) {
    await sleep(world.clock, lookMs);
    waitedMs += lookMs;
    const atMs = (await records.pulses.get(keys.pulse(id)))?.value.renewed_at_ms;
    if (atMs === undefined) return undefined;
    if (atMs === last) continue;
    const aheadMs = atMs - world.clock.now();
    if (aheadMs > -pulseTtlMs) return undefined;
    if (++renewals === 2) return aheadMs;
    [last, waitedMs] = [atMs, 0];
  }
  return undefined;
}

export async function skewedClock(control: Control): Promise<Skew | undefined> {
  const pulses = await livingPulses(control);
  const nowMs = control.world.clock.now();
  const skews = Array.from(pulses, async ([id, pulse]): Promise<Skew[]> => {
    const seenMs = pulse.renewed_at_ms - nowMs;
    if (seenMs < skewMs && seenMs > -pulseTtlMs - skewMs) return [];
    const aheadMs = seenMs > 0 ? seenMs : await keepsLagging(control, id, pulse);
    return aheadMs === undefined ? [] : [{ host: pulse.host, aheadMs }];
  });
  return (await Promise.all(skews)).flat()[0];
}
