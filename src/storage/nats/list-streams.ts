import { letsKeysExpire } from "./bucket-setup.js";
import type { NatsClient } from "./client.js";
import { RetryBudget } from "./retry-budget.js";
import { formatKey, ignoreDenied, NatsStream, namespaceKey, type StreamInfo } from "./stream.js";
import { logStream, objectBucket, offerStream, streamOfBucket } from "./subjects.js";

type NamesPage = { readonly streams: string[] | null; readonly total: number };

export async function listStreams(nats: NatsClient): Promise<StreamInfo[]> {
  const [api, retry] = [new NatsStream(nats), new RetryBudget(nats)];
  const names: string[] = [];
  for (let total = 1; names.length < total; ) {
    const reply = await api.call<NamesPage>("STREAM.NAMES", { offset: names.length }, retry);
    names.push(...(reply?.streams ?? []));
    total = reply?.streams?.length ? reply.total : 0;
  }
  // Asking about another program's stream could wait for a server that is down.
  const mayBeOurs = (name: string): boolean =>
    name.startsWith(streamOfBucket(nats.fullName(""))) ||
    name === `OBJ_${nats.fullName(objectBucket)}` ||
    name === nats.fullName(logStream);
  const infos = await Promise.all(names.filter(mayBeOurs).map((name) => new NatsStream(nats, name).info(retry)));
  return infos.filter((info) => info !== undefined);
}

/** Returns the queue's stream, if it exists and the user may read it. */
export function queueStream(nats: NatsClient): Promise<StreamInfo | undefined> {
  return new NatsStream(nats, nats.fullName(offerStream)).info().catch(ignoreDenied("STREAM.INFO"));
}

/** Returns true if a stream is this store's. A namespace owns all with its prefix; without one, metadata decides. */
export function isOwn(nats: NatsClient, { config: { metadata = {} } }: StreamInfo): boolean {
  return nats.address.options.namespace !== undefined || (formatKey in metadata && !(namespaceKey in metadata));
}

/** Lists this store's buckets, and those that freshet did not create. */
export async function listBuckets(nats: NatsClient) {
  const prefix = streamOfBucket(nats.fullName(""));
  const own: { name: string; keyTtl: boolean }[] = [];
  const foreign: string[] = [];
  for (const info of await listStreams(nats)) {
    if (!info.config.name.startsWith(prefix)) continue;
    const name = info.config.name.slice(prefix.length);
    if (isOwn(nats, info)) own.push({ name, keyTtl: letsKeysExpire(info.config) });
    else if (!info.config.metadata?.[namespaceKey]) foreign.push(name);
  }
  return { own, foreign };
}
