import { expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { Cluster } from "../fleet/cluster.js";
import { until } from "../support/project.js";
import { storeBehindProxies } from "../support/proxy.js";

test("a read sees what a watch has shown, though a follower may apply a write before its leader", async () => {
  const cluster = await Cluster.start();
  const open = async () => {
    const store = await openStore(natsAddress(cluster.store, {}), { create: true, mainBucket: "b" });
    onTestFinished(() => store.close());
    return store.bucket("b", "plain");
  };
  const [writer, behind, reads] = [await open(), [], []];
  // Several, since a watch lands on any replica.
  for (let watchers = 0; watchers < 6; watchers++) {
    const bucket = await open();
    await bucket.watch({ pattern: "seen.*", from: "now" }, ({ key }) => {
      reads.push(bucket.get(key).then((entry) => entry ?? behind.push(key)));
    });
  }
  for (let n = 0; n < 600; n++)
    await Promise.all(
      ["seen", ...Array(20).fill("other")].map((name, at) => writer.put(`${name}.${n}_${at}`, "1")).reverse(),
    );
  await until(() => reads.length === 3600);
  await Promise.all(reads);
  expect(behind.length).toBe(0);
});

test.each([
  ["that landed", (text) => text],
  ["that did not land", (text) => text.replace(/(Subject-Sequence: ?)2/, "$19")],
])("a write %s is no conflict because a server that no longer leads refused it", async (_, spoil) => {
  const { store, proxies } = await storeBehindProxies((await Cluster.start()).store, { mainBucket: "b" });
  const bucket = store.bucket("b", "plain");
  await bucket.put("key", "1");
  const revision = await bucket.put("key", "2");

  const refusal = JSON.stringify({ error: { code: 400, err_code: 10071, description: "wrong last sequence: 1" } });
  let refusals = 0;
  proxies.toServer = spoil;
  proxies.toClient = (text) =>
    text.replace(/MSG (\S+ \S+) \d+\r\n.*"stream":"KV_b".*\r\n/, (_, address) => {
      refusals++;
      proxies.restore();
      return `MSG ${address} ${refusal.length}\r\n${refusal}\r\n`;
    });
  expect(await bucket.put("key", "3", { expect: revision })).toBe(revision + 1);
  expect(refusals).toBe(1);
  expect(await bucket.put("key", "4", { expect: revision + 9 })).toBe("conflict");
});
