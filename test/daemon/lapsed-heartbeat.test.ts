import { expect, test } from "vitest";
import { start } from "../../src/features/runs/start.js";
import { heartbeatsBucket } from "../../src/storage/records/records.js";
import { Site, second } from "./site.js";

/** Delays heartbeats, as when their stream elects a leader later than the records' stream does. */
function holdHeartbeats(site, fromMs, toMs) {
  const bucketOf = site.store.bucket.bind(site.store);
  const beganAt = site.clock.now();
  site.store.bucket = (name, ...rest) => {
    const bucket = bucketOf(name, ...rest);
    if (name !== heartbeatsBucket) return bucket;
    return {
      ...bucket,
      async put(key, ...args) {
        const atMs = site.clock.now() - beganAt;
        if (key.startsWith("pulses.") && atMs >= fromMs && atMs < toMs)
          await new Promise((resolve) => site.clock.after(toMs - atMs, resolve));
        return bucket.put(key, ...args);
      },
    };
  };
}

test.each([
  ["has lapsed", 25, 0],
  ["is about to lapse", 16, 0],
  ["is only late", 8, 1],
])("a worker starts a task only under a heartbeat that will last: one that %s", async (_, atSeconds, started) => {
  const site = new Site("2026-09-15T00:00Z");
  holdHeartbeats(site, 4 * second, 30 * second);
  await site.publish({});
  site.daemon();
  await site.pass(atSeconds * second);
  await start(site.app, "g", ["none"]);
  await site.pass(2 * second);
  expect(site.attempts).toHaveLength(started);
  await site.pass(30 * second);
  expect([(await site.run("none")).state, site.attempts.length]).toEqual(["complete", 1]);
});
