// A NATS server with each limit that freshet must work within.
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { natsServer } from "./nats.js";

/** Starts the server. `account` adds to the account's JetStream limits. Its `max_payload` is below the server's. */
export const limitedServer = (account = "", payload = "32KB") =>
  natsServer(
    `no_auth_user: u
    accounts { A {
      limits { max_payload: ${payload} }
      jetstream { max_bytes_required: true, max_ack_pending: 5, ${account} }
      users: [{ user: u, password: p }]
    } }`,
    'limits { max_request_batch: 3, max_ack_pending: 5, duplicate_window: "30s" }',
  );

/** Opens two connections to the store on such a server. */
export const twoLimitedStores = (url) =>
  Promise.all([0, 1].map(() => openStore(natsAddress(url, {}), { create: true })));
