// On a single server, records that are written together go in one atomic batch. No caller may notice a difference.
// @module-tag servers
import { Kvm } from "@nats-io/kv";
import { describe, expect, test } from "vitest";
import { hasNats, natsServer, rawClient, sharedDeployment } from "../support/nats.js";
import { until } from "../support/project.js";
import { storeBehindProxies } from "../support/proxy.js";

const keys = (count) => Array.from({ length: count }, (_, i) => `k${i}`);
const rising = (count, first = 1) => Array.from({ length: count }, (_, i) => first + i);
const createAll = (bucket, count) => Promise.all(keys(count).map((key) => bucket.put(key, key, { expect: 0 })));
const revisionsOf = (bucket, count) => Promise.all(keys(count).map(async (key) => (await bucket.get(key))?.revision));

async function behindProxies(address) {
  const { store, proxies } = await storeBehindProxies(address);
  const bucket = store.bucket("main", "tidy");
  await bucket.get("made");
  let sent = "";
  proxies.toServer = (text) => {
    sent += text;
    return text;
  };
  return { bucket, proxies, batches: () => sent.split("Nats-Batch-Commit").length - 1 };
}

describe.runIf(hasNats)("writes in flight together", () => {
  const deployment = sharedDeployment(1);

  test.each([
    [10, 0],
    [100, 1],
    [2500, 3],
  ])("%i take %i batches, and each gets its own revision", async (count, expected) => {
    const { bucket, batches } = await behindProxies(deployment.newStore());
    expect(await createAll(bucket, count)).toEqual(rising(count));
    expect(batches()).toBe(expected);
    expect(await revisionsOf(bucket, count)).toEqual(rising(count));
  });

  test("a conflict fails alone", async () => {
    const { bucket, batches } = await behindProxies(deployment.newStore());
    await bucket.put("k50", "taken");
    expect(await createAll(bucket, 100)).toEqual([...rising(50, 2), "conflict", ...rising(49, 52)]);
    expect(batches()).toBe(1);
    expect(await bucket.get("k50")).toMatchObject({ value: "taken" });
  });

  test("those of one key keep their order, and of two at one revision the first wins", async () => {
    const { bucket } = await behindProxies(deployment.newStore());
    expect(await Promise.all(keys(50).map((value) => bucket.put("one", value)))).toEqual(rising(50));
    const rivals = keys(50).map((value) => bucket.put("one", value, { expect: 50 }));
    expect(await Promise.all(rivals)).toEqual([51, ...Array(49).fill("conflict")]);
    expect(await bucket.get("one")).toMatchObject({ value: "k0", revision: 51 });
  });

  test.each(["loseAnswer", "loseWrite"])("each is applied once after %s", async (lose) => {
    const { bucket, proxies } = await behindProxies(deployment.newStore());
    const cut = proxies[lose]();
    const written = createAll(bucket, 100);
    await cut;
    proxies.restore();
    const revisions = await written;
    expect(revisions.toSorted((a, b) => a - b)).toEqual(rising(100));
    expect(await revisionsOf(bucket, 100)).toEqual(revisions);
  });

  test("a bucket that was created without batches is asked once", async () => {
    const address = deployment.newStore();
    await new Kvm(await rawClient(address)).create("main");
    const { bucket, batches } = await behindProxies(address);
    expect(await createAll(bucket, 100)).toEqual(rising(100));
    expect(await Promise.all(keys(100).map((key) => bucket.put(key, "again")))).toEqual(rising(100, 101));
    expect(batches()).toBe(1);
  });

  test.each([60, 99, 10])(
    "a server that takes %i in a batch gets smaller ones, and keeps the writes in order",
    async (most) => {
      const server = await natsServer("", `limits { batch { max_msgs: ${most} } }`);
      const { bucket, batches } = await behindProxies(server.url);
      const written = createAll(bucket, 100);
      await until(() => batches() > 0);
      expect([await bucket.put("k0", "later"), await written]).toEqual([101, rising(100)]);
      expect(await Promise.all(keys(100).map((key) => bucket.put(key, "again")))).toEqual(rising(100, 102));
      expect(batches()).toBe(3);
    },
  );

  test("each is applied once when the server is killed before its answer arrives", async () => {
    const server = await natsServer("", "sync_interval: always");
    const { bucket, proxies } = await behindProxies(server.url);
    const cut = proxies.loseAnswer();
    const written = createAll(bucket, 100);
    await cut;
    await server.restart();
    proxies.restore();
    expect(await written).toEqual(rising(100));
  });
});
