// One simulated process. Everything that it awaits goes through here, and so may be slow, or never come.
import { openRecords } from "../../src/records/records.js";

import { pagedScan } from "../../src/store/paging.js";

const never = new Promise(() => {});

export class SimulatedProcess {
  isDead = false;
  wasFrozen = false;
  #frozenUntil = 0;
  #onDeath = [];

  /** `site` is what all processes share: the clock, dice, store, queue and referee. */
  constructor(site, role) {
    this.site = site;
    this.role = role;
    this.pid = site.processes.push(this);
    this.clock = { now: site.clock.now, after: (ms, action) => this.#after(ms, action) };
    this.present = () => ({ host: "simulated", realm: "simulated", process: { pid: this.pid } });
    this.world = {
      clock: this.clock,
      random: site.dice.bytes,
      env: {},
      user: role,
      probe: ({ process }) =>
        !site.seesDeaths ? "unknown" : site.processes[process.pid - 1].isDead ? "gone" : "alive",
    };
    this.records = openRecords({
      location: "simulated",
      bucket: (name) => this.#bucket(name),
      blobs: this.#blobs(),
      reclaim() {},
    });
    this.queue = {
      offer: (...offer) => this.#offer(offer),
      withdraw: () => false,
      forget() {},
      take: (pool, signal) => this.#take(pool, signal),
    };
  }

  onFault = (error) => this.site.referee.violated(`a ${this.role} failed: ${error.stack}`);

  crash() {
    if (this.isDead) return;
    this.isDead = true;
    this.site.referee.note(`${this.role} ${this.pid} dies`);
    for (const action of this.#onDeath) action();
  }

  onDeath(action) {
    this.#onDeath.push(action);
  }

  freeze(ms) {
    this.wasFrozen = true;
    this.#frozenUntil = this.site.clock.now() + ms;
  }

  #after(ms, action) {
    const { clock } = this.site;
    const fire = () => {
      if (clock.now() < this.#frozenUntil) cancel = clock.after(this.#frozenUntil - clock.now(), fire);
      else if (!this.isDead) action();
    };
    let cancel = clock.after(ms, fire);
    return () => cancel();
  }

  /** A point at which time passes, other processes act, and this one may die. */
  #pause(slowMs = 400) {
    const { dice, faults } = this.site;
    if (dice.chance(faults.crash)) this.crash();
    const ms = dice.chance(faults.slow) ? dice.between(0, slowMs) : dice.between(0, 3);
    return this.isDead ? never : new Promise((resume) => this.#after(ms, resume));
  }

  /** The call may be lost before it lands, or land without an answer. */
  #remote(call) {
    return async (...args) => {
      await this.#pause();
      const result = await call(...args);
      await this.#pause();
      return result;
    };
  }

  #blobs() {
    return Object.fromEntries(Object.entries(this.site.store.blobs).map(([name, call]) => [name, this.#remote(call)]));
  }

  #bucket(name) {
    const { store, referee, dice, faults } = this.site;
    const bucket = store.bucket(name);
    return {
      get: this.#remote(bucket.get),
      list: this.#remote(bucket.list),
      scan: pagedScan(this.#remote(bucket.list)),
      keys: this.#remote(bucket.keys),
      delete: this.#remote(bucket.delete),
      put: this.#remote(async (key, value, options) => {
        const isRefused = this.role === "worker" && key.includes(".claims.") && dice.chance(faults.falseConflict);
        if (isRefused) referee.count("false conflict");
        const isClaiming = isRefused && JSON.parse(value).state === "running";
        if (isRefused && !isClaiming && dice.chance(0.5)) return "conflict";
        const revision = await bucket.put(key, value, options);
        if (revision !== "conflict") referee.wrote(key, JSON.parse(value), !options?.ordered);
        return isRefused ? "conflict" : revision;
      }),
      // A watcher that dawdles falls behind, and then misses what is overwritten meanwhile.
      watch: this.#remote(async (options, handler) => {
        const watch = await bucket.watch(options, (change) => this.#pause(4000).then(() => handler(change)));
        this.onDeath(watch.stop);
        return watch;
      }),
    };
  }

  #offer([pool, id, offer]) {
    const { dice, faults, queue, clock } = this.site;
    if (this.isDead || dice.chance(faults.lostOffer)) return;
    const send = () => queue.offer(pool, id, JSON.parse(JSON.stringify(offer)));
    clock.after(dice.between(0, 3), send);
    if (dice.chance(faults.repeatedOffer)) clock.after(dice.between(0, 8000), send);
  }

  async #take(pool, signal) {
    const offer = await this.site.queue.take(pool, signal);
    await this.#pause();
    return offer;
  }
}
