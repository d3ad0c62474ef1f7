// Commits whose writes or responses a NATS connection loses. `deployment` is one server or a cluster.
import { expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { storeBehindProxies } from "../support/proxy.js";
import { turnOf } from "./conformance.js";

/** Returns one bucket through two connections, of which the first passes through proxies. */
export async function bucketBehindProxies(address, options) {
  const { store, proxies } = await storeBehindProxies(address, options);
  const direct = await openStore(natsAddress(address, {}), { create: true });
  onTestFinished(() => direct.close());
  const [bucket, other] = [store, direct].map((each) => each.bucket("main", "tidy"));
  await bucket.put("made", "1");
  return { bucket, other, proxies };
}

export function lostResponses(deployment) {
  const cases = ["loseAnswer", "loseWrite"].flatMap((lose) => [1, 2, 40].map((tasks) => [tasks, lose]));

  test.each(cases)("each write of a commit for %i tasks is applied once after %s", async (tasks, lose) => {
    const { bucket, other, proxies } = await bucketBehindProxies(deployment.newStore());
    const writes = turnOf(tasks);
    const cut = proxies[lose]();
    const committed = bucket.commit(writes);
    await cut;
    proxies.restore();
    const results = await committed;
    expect(results.toSorted((a, b) => a - b)).toEqual(writes.map((_, at) => at + 2));
    expect(await Promise.all(writes.map(async ({ key }) => (await other.get(key)).revision))).toEqual(results);
  });

  test.each(cases)("a commit for %i tasks skips what needs a conflict after %s", async (tasks, lose) => {
    const { bucket, other, proxies } = await bucketBehindProxies(deployment.newStore());
    await other.put("result.0", "theirs");
    const cut = proxies[lose]();
    const committed = bucket.commit(turnOf(tasks));
    await cut;
    proxies.restore();
    expect((await committed).map((result) => (result > 0 ? "applied" : result))).toEqual([
      "applied",
      "conflict",
      ...Array(2 * tasks - 2).fill("applied"),
      ...Array(tasks).fill("skipped"),
    ]);
    expect([await other.keys("claim.*"), (await other.get("result.0")).value]).toEqual([[], "theirs"]);
  });
}
