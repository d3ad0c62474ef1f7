// The subjects that State's calls use on NATS, as a user's permissions.
import { apiPrefix, streamOfBucket, writePrefix } from "./nats/subjects.js";

export interface GrantsAsked {
  /** Buckets to read and write. */
  readonly own: readonly string[];
  /** Buckets to read. */
  readonly read: readonly string[];
  /** Whether the user makes its own buckets. */
  readonly create: boolean;
  /** A domain other than that of the server that the user connects to. */
  readonly domain?: string | undefined;
  readonly inboxPrefix?: string | undefined;
}

export interface Grants {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
}

export function grantsFor({ own, read, create, domain, inboxPrefix = "_INBOX" }: GrantsAsked): Grants {
  const api = (verb: string, bucket: string, rest = ""): string =>
    `${apiPrefix(domain)}.${verb}.${streamOfBucket(bucket)}${rest}`;
  const reading = (bucket: string): string[] => [
    api("STREAM.MSG.GET", bucket),
    api("CONSUMER.CREATE", bucket, ".>"),
    api("CONSUMER.MSG.NEXT", bucket, ".*"),
    api("CONSUMER.DELETE", bucket, ".*"),
  ];
  const owning = (bucket: string): string[] => [
    `${writePrefix(domain)}$KV.${bucket}.>`,
    ...reading(bucket),
    api("STREAM.INFO", bucket),
    ...(create ? [api("STREAM.CREATE", bucket)] : []),
  ];
  return { publish: [...own.flatMap(owning), ...read.flatMap(reading)], subscribe: [`${inboxPrefix}.>`] };
}
