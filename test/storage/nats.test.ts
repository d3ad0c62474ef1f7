// @module-tag servers
import { Kvm } from "@nats-io/kv";
import { Objm } from "@nats-io/obj";
import { describe, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { natsQueues, twoNatsStores } from "../state/backends.js";
import { hasNats, rawClient, sharedDeployment } from "../support/nats.js";
import { conformance } from "./conformance.js";
import { queueConformance } from "./queue-conformance.js";

describe.runIf(hasNats)("one server", () => {
  const deployment = sharedDeployment(1);
  conformance(twoNatsStores(deployment));
  queueConformance(natsQueues(deployment));

  async function opened(address) {
    const store = await openStore(natsAddress(address, {}), { create: true, mainBucket: "main" });
    onTestFinished(() => store.close());
    return store;
  }

  test("of two writers of a blob the first wins, and the official client reads it", async () => {
    const address = deployment.newStore();
    const stores = [await opened(address), await opened(address)];
    const bytes = Buffer.alloc(1_000_000, "blob");
    await Promise.all(stores.map(({ blobs }) => blobs.put("a/b?", bytes)));
    const objects = await new Objm(await rawClient(address)).open("freshet_blobs");
    expect(bytes.equals(await objects.getBlob("a/b?"))).toBe(true);
    expect((await objects.status()).size).toBeLessThan(1_100_000);
  });

  test("a store of a newer format is refused", async () => {
    const address = deployment.newStore();
    await new Kvm(await rawClient(address)).create("main", { metadata: { "freshet.format": "3" } });
    await expect(opened(address)).rejects.toThrow(/has format 3.* up to format 2; upgrade freshet/);
  });
});
