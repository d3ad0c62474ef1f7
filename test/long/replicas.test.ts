import { expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/store/location.js";
import { natsAddress } from "../../src/store/nats-address.js";
import { Cluster } from "../fleet/cluster.js";
import { until } from "../support/project.js";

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
