// The names of streams and subjects. `domain` is undefined for the domain of the connected server.

export const apiPrefix = (domain: string | undefined): string => (domain ? `$JS.${domain}.API` : "$JS.API");

export const writePrefix = (domain: string | undefined): string => (domain ? `${apiPrefix(domain)}.` : "");

export const streamOfBucket = (bucket: string): string => `KV_${bucket}`;

/** Returns a name as the servers have it. A namespace has no `--`, so two never share a name. */
export const withNamespace = (namespace: string | undefined, name: string): string =>
  namespace === undefined ? name : `${namespace}--${name}`;

export const objectBucket = "freshet_blobs";
export const logStream = "freshet_logs";
export const logSubjects = "freshet.logs";
export const nameStream = "freshet_names";
export const nameSubjects = "freshet.names";
/** freshet's own buckets are not registered in `nameStream`. */
export const isRegistered = (bucket: string): boolean => !bucket.startsWith("freshet_");
export const offerStream = "freshet_offers";
export const offerSubjects = "freshet.offers";
