// The backends that the conformance suite runs on. `newStore` returns an empty store. `away` returns an address of it,
// and a function that cuts off that address's clients while the store restarts and `meanwhile` runs.
import { onTestFinished } from "vitest";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { scratchFolder } from "../support/project.js";
import { Proxies } from "../support/proxy.js";

export const sqliteBackend = {
  newStore: scratchFolder,
  // A folder has no server, so what restarts is the writer, which `meanwhile` opens anew.
  away: async (store) => ({ store, during: (meanwhile) => meanwhile() }),
};

export const natsBackend = (deployment) => ({
  newStore: () => deployment.newStore(),
  async away(store) {
    const proxies = await Proxies.before(store);
    return {
      store: proxies.store,
      async during(meanwhile) {
        proxies.cut();
        await Promise.all(deployment.servers.map((server) => server.restart()));
        await meanwhile();
        proxies.restore();
      },
    };
  },
});

/** Returns an `open` function for the store's conformance suite. */
export const twoNatsStores = (deployment) => () => {
  const address = natsAddress(deployment.newStore(), {});
  return Promise.all([0, 1].map(() => openStore(address, { create: true })));
};

export const natsQueues = (deployment) => async () => {
  const address = natsAddress(deployment.newStore(), {});
  const stores = await Promise.all([0, 1, 2].map(() => openStore(address, { create: true })));
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  await stores[0].provision();
  return stores.map(({ queue }) => queue);
};
