import { setImmediate } from "node:timers/promises";
import type { AppContext } from "../features/context.js";
import type { Bucket } from "../storage/contract/records.js";
import { HttpError } from "./problems.js";

const sliceMs = 8;

/** The end of the current time slice, which all requests share. */
let sliceEndsAtMs = 0;
let pause: Promise<void> | undefined;

function yielding(bucket: Bucket, isAbandoned: () => boolean): Bucket {
  async function yieldIfDue(): Promise<void> {
    while (performance.now() > sliceEndsAtMs) {
      pause ??= setImmediate().then(() => {
        pause = undefined;
        sliceEndsAtMs = performance.now() + sliceMs;
      });
      await pause;
    }
    if (isAbandoned()) throw new HttpError(408, "the caller has gone");
  }
  return {
    get: (...args) => yieldIfDue().then(() => bucket.get(...args)),
    list: (...args) => yieldIfDue().then(() => bucket.list(...args)),
    async *scan(...args) {
      for await (const page of bucket.scan(...args)) {
        yield page;
        await yieldIfDue();
      }
    },
    keys: (...args) => bucket.keys(...args),
    changedSince: (...args) => bucket.changedSince(...args),
    put: (...args) => bucket.put(...args),
    commit: (...args) => bucket.commit(...args),
    delete: (...args) => bucket.delete(...args),
    watch: (...args) => bucket.watch(...args),
  };
}

/**
 * Returns a context whose reads yield every few milliseconds, and fail once the caller has left. SQLite's reads resolve
 * at once, so a long query would otherwise stop the daemon from scheduling.
 */
export function withYieldingReads({ records, platform }: AppContext, isAbandoned: () => boolean): AppContext {
  return { platform, records: records.through((bucket) => yielding(bucket, isAbandoned)) };
}
