// While keys are overwritten, they move past where the stream ended, and the server's count of what is left runs short.
// @module-tag servers
import { describe, expect, test } from "vitest";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { storeBehindProxies } from "../support/proxy.js";

describe.runIf(hasNats)("a reading that is told too early that nothing is left", () => {
  const deployment = sharedDeployment(1);

  async function misled(count) {
    const { store, proxies } = await storeBehindProxies(deployment.newStore());
    const bucket = store.bucket("main", "tidy");
    const keys = Array.from({ length: count }, (_, i) => `k${i}`);
    await Promise.all(keys.map((key) => bucket.put(key, "x".repeat(200))));
    let hasAskedForEnd = false;
    proxies.toClient = (text) =>
      text
        .replace(/(\$JS\.ACK\.\S+\.)\d+ /g, (_, rest) => `${rest}0 `)
        .replace(/"seq":\d+/, (found) => {
          if (hasAskedForEnd) return found;
          hasAskedForEnd = true;
          return '"seq":1'.padEnd(found.length);
        });
    return { bucket, keys: keys.sort() };
  }

  // A pull holds 1,024.
  test.each([1000, 1024, 2048, 3000])("lists all of %i keys", async (count) => {
    const { bucket, keys } = await misled(count);
    expect(await bucket.keys()).toEqual(keys);
  });

  test("backs up every key", async () => {
    const { bucket, keys } = await misled(3000);
    const dumped = [];
    for await (const pieces of bucket.dump("main")) dumped.push(...pieces.map(({ key }) => key));
    expect(dumped.sort()).toEqual(keys);
  });
});
