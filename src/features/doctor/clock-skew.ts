import { sleep } from "../../core/platform.js";
import type { HeartbeatRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { AppContext } from "../context.js";
import { liveHeartbeats } from "../pools/pools.js";

/** The smallest difference that counts. A smaller one may just be the time that a write takes. */
const skewMs = 2000;
const pollMs = 250;

interface Skew {
  readonly host: string;
  /** The difference, which is negative for a clock that is behind. */
  readonly aheadMs: number;
}

/**
 * Returns a clock's offset if two heartbeats in a row show that it is behind. One old timestamp proves nothing: its
 * writer or the write may have been delayed, or a full store may be unable to expire it.
 */
async function confirmLag(
  { records, platform }: AppContext,
  id: string,
  first: HeartbeatRecord,
): Promise<number | undefined> {
  let [last, renewals, waitedMs] = [first.renewed_at_ms, 0, 0];
  while (waitedMs < platform.timings.heartbeatPeriodMs + skewMs) {
    await sleep(platform.clock, pollMs);
    waitedMs += pollMs;
    const atMs = (await records.heartbeats.get(storeKeys.heartbeat(id)))?.value.renewed_at_ms;
    if (atMs === undefined) return undefined;
    if (atMs === last) continue;
    const aheadMs = atMs - platform.clock.now();
    if (aheadMs > -platform.timings.heartbeatTtlMs) return undefined;
    if (++renewals === 2) return aheadMs;
    [last, waitedMs] = [atMs, 0];
  }
  return undefined;
}

/** Returns a machine whose heartbeats show that its clock differs from this one's. */
export async function findClockSkew(app: AppContext): Promise<Skew | undefined> {
  const heartbeats = await liveHeartbeats(app);
  const nowMs = app.platform.clock.now();
  const skews = Array.from(heartbeats, async ([id, heartbeat]): Promise<Skew[]> => {
    const seenMs = heartbeat.renewed_at_ms - nowMs;
    if (seenMs < skewMs && seenMs > -app.platform.timings.heartbeatTtlMs - skewMs) return [];
    const aheadMs = seenMs > 0 ? seenMs : await confirmLag(app, id, heartbeat);
    return aheadMs === undefined ? [] : [{ host: heartbeat.host, aheadMs }];
  });
  return (await Promise.all(skews)).flat()[0];
}
