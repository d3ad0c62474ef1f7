import {
  apiPrefix,
  isRegistered,
  logStream,
  logSubjects,
  nameStream,
  nameSubjects,
  objectBucket,
  offerStream,
  offerSubjects,
  streamOfBucket,
  withNamespace,
  writePrefix,
} from "./nats/subjects.js";

export interface GrantsRequest {
  /** Buckets to read and write. */
  readonly own: readonly string[];
  readonly read: readonly string[];
  /** Buckets to read, with the patterns of the keys to write. */
  readonly partly?: Readonly<Record<string, readonly string[]>>;
  readonly create: boolean;
  /** Access to blobs and logs, and from `work` up to the queue. Each level includes those before it. */
  readonly rest?: "read" | "work" | "manage";
  /** The JetStream domain, unless it is that of the server that the user connects to. */
  readonly domain?: string;
  readonly namespace?: string;
  readonly inboxPrefix?: string;
}

interface Grants {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
}

/** Lists the NATS subjects that a user needs permission for. */
export function grantsFor(request: GrantsRequest): Grants {
  const { own, read, partly = {}, create, rest, domain, namespace, inboxPrefix = "_INBOX" } = request;
  const named = (name: string): string => withNamespace(namespace, name);
  const api = (call: string, stream: string, more = ""): string => `${apiPrefix(domain)}.${call}.${stream}${more}`;
  const write = (subject: string): string => writePrefix(domain) + subject;
  const reading = (stream: string): string[] => [
    api("STREAM.MSG.GET", stream),
    api("CONSUMER.CREATE", stream, ".>"),
    api("CONSUMER.MSG.NEXT", stream, ".*"),
    api("CONSUMER.DELETE", stream, ".*"),
  ];
  const streamOf = (bucket: string): string => streamOfBucket(named(bucket));
  const writing = (bucket: string, patterns: readonly string[]): string[] => [
    ...patterns.map((pattern) => write(`$KV.${named(bucket)}.${pattern.replace("**", ">")}`)),
    ...reading(streamOf(bucket)),
    api("STREAM.INFO", streamOf(bucket)),
  ];
  const owning = (bucket: string): string[] => [
    ...writing(bucket, ["**"]),
    ...(create ? [api("STREAM.CREATE", streamOf(bucket))] : []),
  ];

  const registered = create && domain === undefined ? own.filter(isRegistered) : [];
  const toRegister = [
    ...registered.map((bucket) => `${named(nameSubjects)}.${bucket}`),
    ...(registered.length > 0 ? ["STREAM.CREATE", "STREAM.MSG.GET"].map((call) => api(call, named(nameStream))) : []),
  ];
  const [stored, offers] = [[`OBJ_${named(objectBucket)}`, named(logStream)], named(offerStream)];
  const toRead = stored.flatMap(reading);
  const toWork = [
    write(`$O.${named(objectBucket)}.>`),
    write(`${named(logSubjects)}.>`),
    api("CONSUMER.MSG.NEXT", offers, ".*"),
    // The second form has the domain and the account in it.
    `$JS.ACK.${offers}.>`,
    `$JS.ACK.*.*.${offers}.>`,
  ];
  const toManage = [
    write(`${named(offerSubjects)}.>`),
    api("CONSUMER.CREATE", offers, ".>"),
    api("CONSUMER.INFO", offers, ".*"),
    api("STREAM.MSG.DELETE", offers),
    ...stored.map((stream) => api("STREAM.PURGE", stream)),
    ...[...stored, offers].map((stream) => api("STREAM.CREATE", stream)),
    // Needed in an account that requires max_bytes.
    `${apiPrefix(domain)}.INFO`,
    ...[...stored, ...own.map(streamOf)].map((stream) => api("STREAM.UPDATE", stream)),
    `${apiPrefix(domain)}.STREAM.NAMES`,
    api("STREAM.INFO", "*"),
  ];
  const publish = [
    ...own.flatMap(owning),
    ...toRegister,
    ...Object.entries(partly).flatMap(([bucket, patterns]) => writing(bucket, patterns)),
    ...read.map(streamOf).flatMap(reading),
    ...(rest ? { read: toRead, work: [...toRead, ...toWork], manage: [...toRead, ...toWork, ...toManage] }[rest] : []),
  ];
  return { publish, subscribe: [`${inboxPrefix}.>`] };
}
