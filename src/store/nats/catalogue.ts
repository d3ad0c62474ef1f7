// Finds which of an account's streams belong to this store.
import type { BucketTraits } from "../store.js";
import { letsKeysExpire } from "./expiry.js";
import type { Link } from "./link.js";
import { Patience } from "./patience.js";
import { formatKey, isDenied, namespaceKey, refusal, Stream, type StreamConfig } from "./stream.js";
import { logStream, objectBucket, offerStream, streamOfBucket } from "./subjects.js";

interface Replica {
  readonly name: string;
  readonly offline?: boolean;
  readonly active: number;
  /** How many of the leader's entries it lacks. */
  readonly lag?: number;
}

export interface StreamInfo {
  readonly config: StreamConfig & { readonly name: string; readonly num_replicas: number };
  readonly cluster?: {
    readonly leader?: string;
    /** The replicas besides the leader. */
    readonly replicas?: readonly Replica[];
  };
}

/** Lists the streams of buckets, blobs and logs that may be this store's. */
export async function listStreams(link: Link): Promise<StreamInfo[]> {
  const [api, patience] = [new Stream(link, "", undefined), new Patience(link)];
  const names: string[] = [];
  for (let total = 1; names.length < total; ) {
    const reply = await api.ask<{ streams: string[] | null; total: number }>(
      "STREAM.NAMES",
      { offset: names.length },
      patience,
    );
    if (reply?.error) throw refusal(reply.error);
    names.push(...(reply?.streams ?? []));
    total = reply?.streams?.length ? reply.total : 0;
  }
  // Asking about another program's stream could wait for a server that is down.
  const mayBeOurs = (name: string): boolean =>
    name.startsWith(streamOfBucket(link.named(""))) ||
    name === `OBJ_${link.named(objectBucket)}` ||
    name === link.named(logStream);
  const infos = await Promise.all(
    names.filter(mayBeOurs).map((name) => new Stream(link, name, undefined).info<StreamInfo>(patience)),
  );
  return infos.filter((info) => info !== undefined);
}

/** Returns the queue's stream, unless no fleet has created it or the user may not read it. */
export function queueStream(link: Link): Promise<StreamInfo | undefined> {
  return new Stream(link, link.named(offerStream), undefined).info<StreamInfo>(new Patience(link)).catch((error) => {
    if (!isDenied(error, "STREAM.INFO")) throw error;
    return undefined;
  });
}

/** A namespace owns every stream with its prefix. Without one, only metadata identifies freshet's streams. */
export function isOwn(link: Link, { config: { metadata = {} } }: StreamInfo): boolean {
  return link.address.options.namespace !== undefined || (formatKey in metadata && !(namespaceKey in metadata));
}

export function ownBuckets(
  link: Link,
  streams: readonly StreamInfo[],
): { readonly own: ({ readonly name: string } & BucketTraits)[]; readonly foreign: string[] } {
  const prefix = streamOfBucket(link.named(""));
  const buckets = streams.filter(({ config }) => config.name.startsWith(prefix));
  const nameOf = ({ config }: StreamInfo): string => config.name.slice(prefix.length);
  return {
    own: buckets
      .filter((info) => isOwn(link, info))
      .map((info) => ({ name: nameOf(info), keyTtl: letsKeysExpire(info.config) })),
    foreign: buckets.filter((info) => !isOwn(link, info) && !info.config.metadata?.[namespaceKey]).map(nameOf),
  };
}
