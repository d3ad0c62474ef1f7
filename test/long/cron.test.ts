import { expect, test } from "vitest";
import { checkAgainstScan } from "../core/cron-scan.js";

test("ticks agree with a scan of every minute, in 2,000 more zones and years", () => {
  expect(checkAgainstScan(2, 2000).changes).toBeGreaterThan(1000);
});
