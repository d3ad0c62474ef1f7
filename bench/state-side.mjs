// One measurement for state.mjs, printed as JSON. Every side turns the same object into JSON, and reads it back.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Database } from "../scripts/sqlite-driver.mjs";

const job = JSON.parse(process.argv[2]);
const { store, name, inFlight, calls } = job;
/** About 200 bytes. */
const value = (n) => ({ n, status: "succeeded", text: "x".repeat(160) });
const keyOf = (n) => `key.${n}`;
const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

/** Keeps `inFlight` calls going. */
const lanes = (call) => (from, to) => {
  let next = from;
  const lane = async () => {
    while (next < to) await call(next++);
  };
  return Promise.all(Array.from({ length: inFlight }, lane));
};

function checked(n, found) {
  if (found?.n !== n) throw new Error(`${keyOf(n)} holds ${JSON.stringify(found)}`);
}

const sides = {
  async state() {
    const { connect } = await import("freshet/state");
    const state = (await connect({ store, module: "bench", states: { [name]: {} } })).state(name);
    const get = async (n) => checked(n, (await state.get(keyOf(n)))?.value);
    return { state, put: lanes((n) => state.put(keyOf(n), value(n))), get: lanes(get) };
  },
  async kv() {
    const [{ connect }, { Kvm }] = await Promise.all([import("@nats-io/transport-node"), import("@nats-io/kv")]);
    // At its fastest: by default the client takes a stack trace for every request.
    const manager = new Kvm(await connect({ servers: store, noAsyncTraces: true }));
    await manager.create(name);
    // Opened, not created, so that it reads from the leader.
    const kv = await manager.open(name);
    const get = async (n) => checked(n, (await kv.get(keyOf(n)))?.json());
    return { put: lanes((n) => kv.put(keyOf(n), JSON.stringify(value(n)))), get: lanes(get) };
  },
  sqlite() {
    mkdirSync(store);
    const db = new Database(join(store, "raw.db"));
    db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT)");
    const [insert, select] = ["INSERT OR REPLACE INTO kv VALUES (?, ?)", "SELECT value FROM kv WHERE key = ?"].map(
      (sql) => db.prepare(sql),
    );
    const commit = db.transaction((from, to) => {
      for (let n = from; n < to; n++) insert.run(keyOf(n), JSON.stringify(value(n)));
    });
    return {
      put(from, to) {
        for (let n = from; n < to; n += inFlight) commit(n, Math.min(to, n + inFlight));
      },
      get(from, to) {
        for (let n = from; n < to; n++) checked(n, JSON.parse(select.get(keyOf(n)).value));
      },
    };
  },
};

/** Measures calls per second, after a fifth as many calls to warm up. */
async function rate(work) {
  await work(calls, calls * 1.2);
  const began = performance.now();
  await work(0, calls);
  return calls / ((performance.now() - began) / 1000);
}

const works = {
  async put({ put, get }) {
    const perSecond = await rate(put);
    await get(calls - 500, calls);
    return perSecond;
  },
  async get({ put, get }) {
    await put(0, calls * 1.2);
    return rate(get);
  },
  async commits({ put }) {
    const statement = Object.getPrototypeOf(new Database(":memory:").prepare("SELECT 1"));
    const { run } = statement;
    let commits = 0;
    statement.run = function counted(...args) {
      if (this.source === "COMMIT") commits++;
      return run.apply(this, args);
    };
    await put(0, calls);
    if (commits === 0) throw new Error("no commit was seen");
    return commits / (calls / inFlight);
  },
  /** Measures the delay from just before a write to its handler, on the clock that processes share. */
  async watch({ state }) {
    await state.put("start", 0);
    const delaysMs = [];
    await state.watch("sent", (change) => delaysMs.push(nowMs() - change.value));
    await once(fork(fileURLToPath(import.meta.url), [JSON.stringify({ ...job, work: "write" })]), "exit");
    if (delaysMs.length < calls * 0.9) throw new Error(`the watcher heard ${delaysMs.length} of ${calls} writes`);
    const [before, idleMs] = [process.cpuUsage(), 10_000];
    await sleep(idleMs);
    const { user, system } = process.cpuUsage(before);
    return { delaysMs, idle: (user + system) / 1000 / idleMs };
  },
  async write({ state }) {
    await state.put("start", 1);
    for (let n = 0; n < calls; n++) await state.put("sent", nowMs()).then(() => sleep(20));
  },
};

const result = await works[job.work](await sides[job.side]());
process.stdout.write(JSON.stringify(result) ?? "", () => process.exit(0));
