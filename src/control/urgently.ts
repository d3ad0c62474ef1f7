// What stops work or removes data must get through a full store, so its writes may use the store's reserve.
import type { Blobs, Bucket } from "../store/store.js";
import type { Control } from "./control.js";

const urgentBucket = (bucket: Bucket): Bucket =>
  Object.assign(Object.create(bucket), {
    put: (key, value, options) => bucket.put(key, value, { ...options, urgent: true }),
    delete: (key, options) => bucket.delete(key, { ...options, urgent: true }),
  } satisfies Partial<Bucket>);

const urgentBlobs = (blobs: Blobs): Blobs =>
  Object.assign(Object.create(blobs), {
    put: (name, bytes) => blobs.put(name, bytes, { urgent: true }),
  } satisfies Partial<Blobs>);

export function urgently<Context extends Control>(context: Context): Context {
  const { records } = context;
  return { ...context, records: { ...records.through(urgentBucket), blobs: urgentBlobs(records.blobs) } };
}
