// JetStream's names for things. `domain` is undefined for that of the server that the client is connected to.

export const apiPrefix = (domain: string | undefined): string => (domain ? `$JS.${domain}.API` : "$JS.API");

/** Goes before the subject of a key, to write it. */
export const writePrefix = (domain: string | undefined): string => (domain ? `${apiPrefix(domain)}.` : "");

export const streamOfBucket = (bucket: string): string => `KV_${bucket}`;

/** The name of a bucket or a stream on the servers. A namespace holds no `--`, so two never share a name. */
export const within = (namespace: string | undefined, name: string): string =>
  namespace === undefined ? name : `${namespace}--${name}`;

export const objectBucket = "freshet_blobs";
export const logStream = "freshet_logs";
export const logSubjects = "freshet.logs";
export const nameStream = "freshet_names";
export const nameSubjects = "freshet.names";
/** The orchestrator's own buckets are not noted there. */
export const isNoted = (bucket: string): boolean => !bucket.startsWith("freshet_");
export const offerStream = "freshet_offers";
export const offerSubjects = "freshet.offers";
