// The contracts of a store and of a queue, on a server with tight limits.
import { describe, expect, onTestFinished, test } from "vitest";
import { natsQueues } from "../state/backends.js";
import { conformance } from "../storage/conformance.js";
import { queueConformance } from "../storage/queue-conformance.js";
import { hasNats, ownDeployment } from "../support/nats.js";
import { limitedServer, twoLimitedStores } from "../support/nats-limits.js";

describe.runIf(hasNats)("a server with limits", () => {
  conformance(async () => twoLimitedStores((await limitedServer()).url), { valueBytes: 32_512 });
  queueConformance(async () => {
    const { url } = await limitedServer();
    return natsQueues({ newStore: () => url })();
  });
});

test.runIf(hasNats)("on a cluster too, a stream grows under two writers and loses nothing", async () => {
  const deployment = await ownDeployment(3, "jetstream { max_bytes_required: true, max_file: 60MB }");
  const stores = await twoLimitedStores(deployment.newStore());
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  const states = stores.map((store) => store.bucket("state", "plain"));
  const keys = Array.from({ length: 200 }, (_, at) => `k${at}`);
  await Promise.all(keys.map((key, at) => states[at % 2].put(key, "x".repeat(20_000))));
  expect(await states[0].keys()).toEqual(keys.toSorted());
});
