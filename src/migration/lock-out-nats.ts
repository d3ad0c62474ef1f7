// A NATS server cannot tell two releases apart. But every engine of the older one watches the limits of pools, and
// stops at one that is null.

import { storeKeys } from "../core/records/store-keys.js";
import type { AppContext } from "../features/context.js";
import { DeniedError } from "../storage/contract/errors.js";
import { recordsBucket, storeFormat } from "../storage/format.js";
import { NatsClient } from "../storage/nats/client.js";
import { formatKey, NatsStream } from "../storage/nats/stream.js";
import { offerStream, streamOfBucket } from "../storage/nats/subjects.js";
import type { NatsAddress } from "../storage/nats-address.js";
import { ignoring } from "../util/errors.js";
import type { LockOut } from "./lock-out.js";

/** Gives the older release its clearest message. The grants that it printed for a daemon do not allow this. */
async function setMetadata(stream: NatsStream): Promise<void> {
  const config = await stream.describe();
  if (!config || config.metadata?.[formatKey] === String(storeFormat)) return;
  await stream.call("STREAM.UPDATE", { ...config, metadata: { ...config.metadata, [formatKey]: String(storeFormat) } });
}

/** Drops the older release's offers, which a new scheduler makes again. */
async function dropOffers(stream: NatsStream): Promise<void> {
  for (let dropped = 0; ; ) {
    const state = (await stream.info())?.state;
    if (!state?.bytes || state.first_seq <= dropped) return;
    dropped = state.first_seq;
    await stream.request("STREAM.MSG.DELETE", { seq: dropped, no_erase: true }, stream.newBudget());
  }
}

export function natsLockOut(address: NatsAddress, app: AppContext): LockOut {
  const { pools } = app.records;
  const impose = async (): Promise<void> => void (await pools.create(storeKeys.engineStop, null));
  return {
    impose,
    lift: async () => void (await pools.delete(storeKeys.engineStop, { urgent: true })),
    async complete({ wasEmpty }) {
      if (!wasEmpty) await impose();
      const nats = await NatsClient.open(address);
      try {
        await dropOffers(new NatsStream(nats, nats.fullName(offerStream))).catch(ignoring(DeniedError));
        const stream = new NatsStream(nats, streamOfBucket(nats.fullName(recordsBucket)));
        await setMetadata(stream).catch(ignoring(DeniedError));
      } finally {
        await nats.close();
      }
    },
  };
}
