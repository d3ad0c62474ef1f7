// JetStream's names for things. `domain` is undefined for that of the server that the client is connected to.

export const apiPrefix = (domain: string | undefined): string => (domain ? `$JS.${domain}.API` : "$JS.API");

/** Goes before the subject of a key, to write it. */
export const writePrefix = (domain: string | undefined): string => (domain ? `${apiPrefix(domain)}.` : "");

export const streamOfBucket = (bucket: string): string => `KV_${bucket}`;
