import { expect, test } from "vitest";
import { every } from "../../src/core/platform.js";
import { findClockSkew } from "../../src/features/doctor/clock-skew.js";
import { durability } from "../../src/storage/sqlite/diagnose.js";
import { minute, SimulatedSystem, second } from "./simulated-system.js";

/** Returns a system with another machine's heartbeat. `renew` writes it with a time that is the given amount ahead. */
function withHeartbeat() {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  sim.app.platform.probe = () => "unknown";
  const renew = (aheadMs) =>
    sim.app.records.heartbeats.put("pulses.p", { host: "far", renewed_at_ms: sim.clock.now() + aheadMs });
  return { sim, renew, skew: () => sim.finish(findClockSkew(sim.app)) };
}

test.each([minute, -minute])("a clock that is off by %i ms is named", async (aheadMs) => {
  const { sim, renew, skew } = withHeartbeat();
  await renew(aheadMs);
  every(sim.clock, 3 * second, () => renew(aheadMs));
  expect(await skew()).toEqual({ host: "far", aheadMs: expect.closeTo(aheadMs, -3) });
});

test("a heartbeat that a full store neither renews nor expires says nothing of a clock", async () => {
  const { renew, skew } = withHeartbeat();
  await renew(-minute);
  expect(await skew()).toBeUndefined();
});

test("a renewal that was delayed says nothing of a clock", async () => {
  const { sim, renew, skew } = withHeartbeat();
  await renew(-minute);
  sim.clock.after(second, () => renew(-50 * second));
  every(sim.clock, 3 * second, () => renew(0));
  expect(await skew()).toBeUndefined();
});

test.each([
  ["9p", 0x01021997, "error"],
  ["virtiofs", 0x6a656a63, "error"],
  ["FUSE", 0x65735546, "error"],
  ["NFS", 0x6969, "error"],
  ["synced", 0xef53, "ok"],
])("a file system's number tells whether it is shared: %s", (word, kind, level) => {
  expect(durability(kind)).toEqual({ level, message: expect.stringContaining(word) });
});
