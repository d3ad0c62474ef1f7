// A store that can suffer a power cut. It keeps everything up to its last durable write, and a prefix of the rest.

import { applyWhenReady } from "../../src/storage/commit.js";
import { MemoryStore } from "../../src/storage/memory/store.js";
import { heartbeatsBucket } from "../../src/storage/records/records.js";

const loggedCalls = { blobs: ["put", "removeUnder", "removeIfOlder"], logs: ["append", "removeUnder", "trim"] };

export class Disk {
  /** Each change, in order. */
  changes = [];
  #synced = 0;
  #clock;
  /**
   * Heartbeats are kept apart, since expiry uses up revisions, and the records' revisions must be the same in a replay.
   */
  #pulses;
  #records;

  constructor(clock) {
    this.#clock = clock;
    this.#pulses = new MemoryStore(clock);
    this.#records = new MemoryStore(clock);
    for (const [part, calls] of Object.entries(loggedCalls)) {
      this[part] = { ...this.#records[part] };
      for (const call of calls) {
        this[part][call] = (...args) => {
          this.changes.push({ part, call, args });
          return this.#records[part][call](...args);
        };
      }
    }
  }

  bucket(name) {
    const bucket = (name === heartbeatsBucket ? this.#pulses : this.#records).bucket(name);
    // One at a time, so that the list has the store's order.
    const inTurn =
      (write) =>
      (...args) => {
        this.#turn = this.#turn.then(() => write(...args));
        return this.#turn;
      };
    const put = inTurn(async (key, value, { expect, ttlMs, sync } = {}) => {
      const revision = await bucket.put(key, value, { expect, ttlMs });
      if (revision !== "conflict") this.#note({ name, key, value, untilMs: this.#clock.now() + ttlMs }, sync);
      return revision;
    });
    return {
      ...bucket,
      put,
      // Others may see each write before the commit ends, so each is synced by itself.
      commit: (writes, { sync } = {}) =>
        applyWhenReady(writes, ({ key, value, expect }) => put(key, value, { expect, sync })),
      delete: inTurn(async (key, options) => {
        const [before, result] = await Promise.all([bucket.get(key), bucket.delete(key, options)]);
        if (before && result !== "conflict") this.#note({ name, key }, options?.sync);
        return result;
      }),
    };
  }

  #turn = Promise.resolve();

  #note(change, sync = true) {
    this.changes.push(change);
    if (sync) this.#synced = this.changes.length;
  }

  /** Returns the store as it is when the power is back. */
  async afterPowerCut(rng) {
    await this.close();
    const kept = rng.chance(0.5) ? this.#synced : rng.between(this.#synced, this.changes.length);
    const disk = new Disk(this.#clock);
    for (const { part, call, args, name, key, value, untilMs } of this.changes.slice(0, kept)) {
      const ttlMs = untilMs ? untilMs - this.#clock.now() : undefined;
      if (call) await disk[part][call](...args);
      else if (value === undefined || ttlMs <= 0) await disk.bucket(name).delete(key);
      else await disk.bucket(name).put(key, value, { ttlMs });
    }
    return { disk, lost: this.changes.length - kept };
  }

  async close() {
    await Promise.all([this.#pulses.close(), this.#records.close()]);
  }
}
