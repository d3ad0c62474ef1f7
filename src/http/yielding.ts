// SQLite's reads resolve at once, so a long query would keep a daemon from scheduling until it had ended.
import { setImmediate } from "node:timers/promises";
import type { Bucket } from "../store/store.js";

const turnMs = 8;

/** Its reads give way to the rest of the process every few milliseconds. */
export function yielding(bucket: Bucket): Bucket {
  let turnEndsAtMs = 0;
  let pause: Promise<void> | undefined;
  async function giveWay(): Promise<void> {
    while (performance.now() > turnEndsAtMs) {
      pause ??= setImmediate().then(() => {
        pause = undefined;
        turnEndsAtMs = performance.now() + turnMs;
      });
      await pause;
    }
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
    put: (...given) => bucket.put(...given),
    delete: (...given) => bucket.delete(...given),
    watch: (...given) => bucket.watch(...given),
  };
}
