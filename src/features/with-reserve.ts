import type { Blobs } from "../storage/contract/blobs.js";
import type { Bucket } from "../storage/contract/records.js";
import type { AppContext } from "./context.js";

const reserveBucket = (bucket: Bucket): Bucket =>
  Object.assign(Object.create(bucket), {
    put: (key, value, options) => bucket.put(key, value, { ...options, urgent: true }),
    delete: (key, options) => bucket.delete(key, { ...options, urgent: true }),
    commit: (writes, options) => bucket.commit(writes, { ...options, urgent: true }),
  } satisfies Partial<Bucket>);

const urgentBlobs = (blobs: Blobs): Blobs =>
  Object.assign(Object.create(blobs), {
    put: (name, bytes) => blobs.put(name, bytes, { urgent: true }),
  } satisfies Partial<Blobs>);

/** Returns a context whose writes may use the store's reserve, so that cancels and deletions work on a full store. */
export function withReserve<Context extends AppContext>(context: Context): Context {
  const { records } = context;
  return { ...context, records: { ...records.through(reserveBucket), blobs: urgentBlobs(records.blobs) } };
}
