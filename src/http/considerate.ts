// Makes the server's reads yield. SQLite's reads resolve at once, so a long query would otherwise stop the daemon from
// scheduling until it had finished.
import { setImmediate } from "node:timers/promises";
import type { Control } from "../control/control.js";
import type { Bucket } from "../store/store.js";
import { HttpError } from "./problems.js";

const turnMs = 8;

/** The end of the current time slice, which all requests share. */
let turnEndsAtMs = 0;
let pause: Promise<void> | undefined;

function yielding(bucket: Bucket, isAbandoned: () => boolean): Bucket {
  async function giveWay(): Promise<void> {
    while (performance.now() > turnEndsAtMs) {
      pause ??= setImmediate().then(() => {
        pause = undefined;
        turnEndsAtMs = performance.now() + turnMs;
      });
      await pause;
    }
    if (isAbandoned()) throw new HttpError(408, "the caller has gone");
  }
  return {
    get: (...given) => giveWay().then(() => bucket.get(...given)),
    list: (...given) => giveWay().then(() => bucket.list(...given)),
    async *scan(...given) {
      for await (const page of bucket.scan(...given)) {
        yield page;
        await giveWay();
      }
    },
    keys: (...given) => bucket.keys(...given),
    changedSince: (...given) => bucket.changedSince(...given),
    put: (...given) => bucket.put(...given),
    delete: (...given) => bucket.delete(...given),
    watch: (...given) => bucket.watch(...given),
  };
}

/** Returns a context whose reads yield to the event loop every few milliseconds, and fail once the caller has left. */
export function considerate({ records, world }: Control, isAbandoned: () => boolean): Control {
  return { world, records: records.through((bucket) => yielding(bucket, isAbandoned)) };
}
