// Checks src/storage/contract/README.md. A backend supplies `open`, which gives two connections to one new store.
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { limits } from "../../src/core/limits.js";
import { StoreError } from "../../src/storage/contract/errors.js";
import { absent } from "../../src/storage/contract/records.js";
import { until } from "../support/project.js";

async function watched(bucket, options, handle = () => {}) {
  const changes = [];
  const watch = await bucket.watch(options, async (change) => {
    await handle(change);
    changes.push(change);
  });
  return { ...watch, changes, seen: () => changes.map(({ key, value }) => `${key}=${value ?? "gone"}`) };
}

const keysOf = async (bucket, options) => (await bucket.list(options)).map(({ key }) => key);
const textOf = (parts) => Buffer.concat(parts.map(({ bytes }) => bytes)).toString();

/** Returns the writes of one turn of the engine: each task's state and result, then claims that need every result. */
export function turnOf(tasks) {
  const each = (make) => Array.from({ length: tasks }, (_, i) => make(i));
  const create = (key, needs) => ({ key, value: "1", expect: absent, needs });
  const results = each((i) => 2 * i + 1);
  return [
    ...each((i) => [create(`state.${i}`), create(`result.${i}`, [2 * i])]).flat(),
    ...each((i) => create(`claim.${i}`, results)),
  ];
}

function writes(setUp, { valueBytes }) {
  test("a value comes back as it was written, to every connection", async () => {
    const { bucket, other } = await setUp();
    expect(await bucket.get("a")).toBeUndefined();
    const revision = await bucket.put("a", '"é\u{1f30a}"');
    expect(await other.get("a")).toEqual({ key: "a", value: '"é\u{1f30a}"', revision });
  });

  test("buckets do not share keys", async () => {
    const { bucket, store } = await setUp();
    await bucket.put("a", "1");
    expect(await store.bucket("elsewhere", "plain").get("a")).toBeUndefined();
    expect(await store.bucket("elsewhere", "plain").list()).toEqual([]);
  });

  test("a write from a stale revision changes nothing", async () => {
    const { bucket } = await setUp();
    const first = await bucket.put("a", "1", { expect: absent });
    const second = await bucket.put("a", "2", { expect: first });
    expect(second).toBeGreaterThan(first);
    expect(await bucket.put("a", "3", { expect: first })).toBe("conflict");
    expect(await bucket.put("a", "3", { expect: absent })).toBe("conflict");
    expect(await bucket.delete("a", { expect: first })).toBe("conflict");
    expect(await bucket.get("a")).toMatchObject({ value: "2", revision: second });
  });

  test("a deleted key has no value, and its revisions never come again", async () => {
    const { bucket } = await setUp();
    const first = await bucket.put("a", "1");
    expect(await bucket.delete("a", { expect: first })).toBe("deleted");
    expect(await bucket.delete("a")).toBe("deleted");
    expect(await bucket.put("a", "2", { expect: first })).toBe("conflict");
    expect(await bucket.put("a", "2", { expect: absent })).toBeGreaterThan(first);
  });

  test("of writes in flight together, each succeeds or fails by itself", async () => {
    const { bucket, other } = await setUp();
    const racers = Array.from({ length: 20 }, (_, i) => [bucket, other][i % 2].put("a", `${i}`, { expect: absent }));
    const bystander = bucket.put("b", "1", { expect: absent });
    const results = await Promise.all(racers);
    const winner = results.findIndex((result) => result !== "conflict");
    expect(results.filter((result) => result === "conflict")).toHaveLength(19);
    expect((await bucket.get("a")).value).toBe(`${winner}`);
    expect(await bystander).toBeTypeOf("number");
  });

  test("counting by compare-and-set from two connections loses no step", async () => {
    const { bucket, other } = await setUp();
    const countOne = async (each) => {
      for (let written = "conflict"; written === "conflict"; ) {
        const { value = "0", revision = absent } = (await each.get("count")) ?? {};
        written = await each.put("count", `${Number(value) + 1}`, { expect: revision, sync: false });
      }
    };
    await Promise.all(Array.from({ length: 12 }, (_, i) => countOne([bucket, other][i % 2])));
    expect((await bucket.get("count")).value).toBe("12");
  });

  test("revisions are one rising order across keys and connections", async () => {
    const { bucket, other } = await setUp();
    const ends = [];
    for (let round = 0; round < 5; round++) {
      const together = await Promise.all([
        bucket.put(`a${round}`, "1"),
        other.put(`b${round}`, "1", { sync: false }),
        other.commit([{ key: "c", value: "1" }]).then(([revision]) => revision),
      ]);
      ends.push(...together.sort((a, b) => a - b));
    }
    expect(ends).toEqual([...new Set(ends)].sort((a, b) => a - b));
    expect(ends[0]).toBeGreaterThan(absent);
  });

  test("one connection's puts and deletes of a key are applied in the order of the calls", async () => {
    const { bucket } = await setUp();
    await bucket.put("made", "1");
    await Promise.all([bucket.put("a", "1"), bucket.delete("a"), bucket.put("a", "2", { expect: absent })]);
    await Promise.all([bucket.put("b", "1", { expect: absent }), bucket.put("b", "2"), bucket.delete("b")]);
    expect([(await bucket.get("a")).value, await bucket.get("b")]).toEqual(["2", undefined]);
  });

  test("closing finishes the writes in flight", async () => {
    const { store, bucket } = await setUp();
    await bucket.put("made", "1");
    const inFlight = Promise.all([bucket.put("a", "1"), bucket.commit(turnOf(2))]);
    await store.close();
    expect((await inFlight).flat().filter(Number.isInteger)).toHaveLength(7);
  });

  test("an unsynced write is visible to all once it resolves", async () => {
    const { bucket, other } = await setUp();
    const revision = await bucket.put("a", "1", { sync: false });
    expect((await other.get("a")).revision).toBe(revision);
  });

  test("keys, patterns and sizes outside the contract are refused", async () => {
    const { bucket } = await setUp();
    for (const key of ["", "a..b", ".a", "a.", "a b", "a.*", "é", "a".repeat(1025)]) {
      await expect(bucket.put(key, "1"), key).rejects.toThrow(StoreError);
      await expect(bucket.get(key), key).rejects.toThrow(StoreError);
    }
    for (const pattern of ["**.a", "a*", "a..b"])
      await expect(bucket.list({ pattern })).rejects.toThrow("not a pattern");
    await expect(bucket.put("a", "é".repeat(limits.stateValueBytes / 2 + 1))).rejects.toThrow(
      `${limits.stateValueBytes + 2} bytes`,
    );
    expect(await bucket.put("A-z_0/9=.b", "x".repeat(valueBytes))).toBeTypeOf("number");
  });

  test("random calls agree with a plain map", async () => {
    const { store } = await setUp();
    const key = fc.constantFrom("a", "b", "a.b");
    const call = fc.record({
      key,
      deletes: fc.boolean(),
      expects: fc.constantFrom("nothing", "present", "absent", "stale"),
    });
    let buckets = 0;
    const agrees = async (calls) => {
      const bucket = store.bucket(`random${buckets++}`, "plain");
      const model = new Map();
      for (const [step, { key, deletes, expects }] of calls.entries()) {
        const revision = model.get(key)?.revision ?? absent;
        const options = { expect: { present: revision, absent, stale: revision + 1000 }[expects], sync: false };
        const result = await (deletes ? bucket.delete(key, options) : bucket.put(key, `${step}`, options));
        expect(result === "conflict").toBe((options.expect ?? revision) !== revision);
        if (result === "deleted") model.delete(key);
        else if (result !== "conflict") model.set(key, { key, value: `${step}`, revision: result });
      }
      expect(await bucket.list()).toEqual([...model.keys()].sort().map((each) => model.get(each)));
    };
    await fc.assert(fc.asyncProperty(fc.array(call, { maxLength: 20 }), agrees), { seed: 1, numRuns: 40 });
  });
}

function commits(setUpAny, { valueBytes }) {
  const setUp = () => setUpAny("tidy");

  test.each([1, 2, 40])("the revisions of a turn of %i tasks rise along its needs", async (tasks) => {
    const { bucket, other } = await setUp();
    // A key that was deleted counts as absent.
    await other.put("result.0", "0");
    await other.delete("result.0");
    const writes = turnOf(tasks);
    const results = await bucket.commit(writes);
    expect(await Promise.all(writes.map(async ({ key }) => (await other.get(key)).revision))).toEqual(results);
    expect(writes.filter(({ needs = [] }, at) => needs.some((need) => results[need] >= results[at]))).toEqual([]);
  });

  test.each([1, 2, 40])(
    "of two racing turns of %i tasks, each key has one winner, who also won its needs",
    async (tasks) => {
      const { bucket, other } = await setUp();
      await bucket.put("made", "1");
      const writes = turnOf(tasks);
      const both = await Promise.all([bucket.commit(writes), other.commit(writes)]);
      for (const [at, { key, needs = [] }] of writes.entries()) {
        const stored = await bucket.get(key);
        expect(both.map((results) => results[at]).filter(Number.isInteger), key).toEqual(
          stored ? [stored.revision] : [],
        );
        for (const results of both)
          expect(results[at] === "skipped", key).toBe(!needs.every((need) => Number.isInteger(results[need])));
      }
      expect(await bucket.keys("result.*")).toHaveLength(tasks);
    },
  );

  test("a commit may be empty, hold the largest value, and write a key twice", async () => {
    const { bucket, other } = await setUp();
    expect(await bucket.commit([])).toEqual([]);
    const large = "x".repeat(valueBytes);
    const [, revision] = await bucket.commit([
      { key: "a", value: "1" },
      { key: "a", value: large, needs: [0] },
    ]);
    expect(await other.get("a")).toEqual({ key: "a", value: large, revision });
  });

  test("an urgent or unsynced commit is visible to all once it resolves", async () => {
    const { bucket, other } = await setUp();
    for (const options of [{ urgent: true }, { sync: false }]) {
      const [revision] = await bucket.commit([{ key: "a", value: "1" }], options);
      expect((await other.get("a")).revision).toBe(revision);
    }
  });

  test("a commit with an invalid write applies nothing", async () => {
    const { bucket } = await setUp();
    const after = (write) => bucket.commit([{ key: "a", value: "1" }, write]);
    await expect(after({ key: "not a key", value: "1" })).rejects.toThrow(StoreError);
    await expect(after({ key: "b", value: "1", needs: [1] })).rejects.toThrow("write 1 of a commit needs write 1");
    expect(await bucket.keys()).toEqual([]);
  });

  test("a write is applied only if all that it needs are, and after them", async () => {
    const { bucket, other } = await setUp();
    const taken = await other.put("taken", "0");
    const results = await bucket.commit([
      { key: "a", value: "1", expect: absent },
      { key: "taken", value: "1", expect: absent },
      { key: "b", value: "1", needs: [0] },
      { key: "no", value: "1", needs: [0, 1] },
      { key: "nor", value: "1", needs: [3] },
      { key: "taken", value: "2", expect: taken, needs: [2] },
    ]);
    const entries = await other.list();
    expect(entries.map(({ key, value }) => key + value)).toEqual(["a1", "b1", "taken2"]);
    const [a, b, last] = entries.map(({ revision }) => revision);
    expect(results).toEqual([a, "conflict", b, "skipped", "skipped", last]);
    expect(a < b && b < last).toBe(true);
  });

  test.each(["current", "now"])("a watch from %s leaves out only the commits that are known to it", async (from) => {
    const { bucket, other } = await setUp();
    const changes = [];
    const knownTo = await bucket.watch({ from }, ({ key, value }) => void changes.push(key + value));
    const witness = await watched(bucket, { from });
    const commit = (key, options) => bucket.commit([{ key, value: "1" }], options);
    await commit("known", { knownTo });
    await other.put("theirs", "1");
    await Promise.all([bucket.put("put", "1"), commit("known.too", { knownTo })]);
    await commit("last");
    await until(() => changes.includes("last1") && witness.changes.length === 5);
    expect(changes.filter((change) => !/^known.*1$/.test(change))).toEqual(["theirs1", "put1", "last1"]);
  });
}

function listings(setUp) {
  const all = ["a", "a-b", "a.b", "a.b.c", "a.c", "ab.b", "b.b"];
  const filled = async () => {
    const { bucket } = await setUp();
    await Promise.all([...all, "a.gone"].reverse().map((key) => bucket.put(key, "1")));
    await bucket.delete("a.gone");
    return bucket;
  };

  test("a pattern picks by whole names", async () => {
    const bucket = await filled();
    expect(await keysOf(bucket)).toEqual(all);
    expect(await keysOf(bucket, { pattern: "a" })).toEqual(["a"]);
    expect(await keysOf(bucket, { pattern: "a.*" })).toEqual(["a.b", "a.c"]);
    expect(await keysOf(bucket, { pattern: "a.**" })).toEqual(["a.b", "a.b.c", "a.c"]);
    expect(await keysOf(bucket, { pattern: "*.b" })).toEqual(["a.b", "ab.b", "b.b"]);
  });

  test("a listing has every key that keeps a value, however it is overwritten meanwhile", async () => {
    const { bucket, other } = await setUp();
    const keys = Array.from({ length: 30 }, (_, i) => `k.${10 + i}`);
    const writeAll = (value) => Promise.all(keys.map((key) => other.put(key, `${value}`, { sync: false })));
    await writeAll(0);
    for (let round = 1; round <= 5; round++) {
      const [, listed, names] = await Promise.all([writeAll(round), bucket.list(), bucket.keys()]);
      expect([listed.map(({ key }) => key), names]).toEqual([keys, keys]);
      expect(listed.filter(({ value }) => value < round - 1)).toEqual([]);
    }
  });

  test("a start key, a direction and a limit page through the matches", async () => {
    const bucket = await filled();
    expect(await keysOf(bucket, { pattern: "*.b", from: "a.c", limit: 1 })).toEqual(["ab.b"]);
    expect(await keysOf(bucket, { pattern: "*.b", reverse: true, limit: 2 })).toEqual(["b.b", "ab.b"]);
    expect(await keysOf(bucket, { pattern: "a.**", reverse: true, from: "a.b.c" })).toEqual(["a.b.c", "a.b"]);
    expect(await keysOf(bucket, { pattern: "a.*", from: "z" })).toEqual([]);
  });
}

function buckets(setUp) {
  test("a scan gives every match once, in order, across pages", async () => {
    const { bucket } = await setUp();
    const keys = Array.from({ length: 2100 }, (_, i) => `k.${i}`).sort();
    await Promise.all([...keys, "other"].map((key) => bucket.put(key, "1", { sync: false })));
    const scanned = [];
    for await (const page of bucket.scan("k.*", keys[50])) scanned.push(...page.map(({ key }) => key));
    expect([scanned, await bucket.keys("k.*")]).toEqual([keys.slice(50), keys]);
  });

  test("a scan's pages are short where values are large, and a listing can trim them", async () => {
    const { bucket } = await setUp();
    const all = Array.from({ length: 150 }, (_, i) => `k.${1000 + i}`);
    await Promise.all(all.map((key) => bucket.put(key, "x".repeat(20_000))));
    const pages = [];
    for await (const page of bucket.scan("k.*")) pages.push(page.map(({ key }) => key));
    expect(pages.flat()).toEqual(all);
    expect(pages[0].length).toBeLessThan(150);
    const listed = await bucket.list({ trim: ({ key, value }) => `${key} ${value.length}` });
    expect(listed.map(({ value }) => value)).toEqual(all.map((key) => `${key} 20000`));
  });

  test("the keys that have changed since a revision are listed, those that were deleted too", async () => {
    const { bucket, other } = await setUp();
    expect((await bucket.changedSince("k.*", undefined)).keys).toEqual([]);
    for (const key of ["k.same", "k.changed", "k.deleted"]) await other.put(key, "1");
    const first = await bucket.changedSince("k.*", undefined);
    for (const key of ["k.changed", "k.new", "else.where"]) await other.put(key, "2");
    await other.delete("k.deleted");
    const second = await bucket.changedSince("k.*", first.revision);
    expect([first.keys, second.keys.sort()]).toEqual([[], ["k.changed", "k.deleted", "k.new"]]);
    expect((await bucket.changedSince("k.*", second.revision)).keys).toEqual([]);
  });

  test("a bucket exists from its first write or declaration, and never loses expiry", async () => {
    const { store, second } = await setUp();
    await store.bucket("read", "foreign").get("a");
    await store.bucket("written", "plain").put("a", "1");
    for (const keyTtl of [false, true, false]) await store.declare("declared", { keyTtl });
    const traits = await Promise.all(["read", "written", "declared"].map((name) => second.describe(name)));
    expect(traits).toEqual([undefined, { keyTtl: false }, { keyTtl: true }]);
  });
}

function watches(setUp) {
  test("the current values come first, then another connection's changes", async () => {
    const { bucket, other } = await setUp();
    for (const key of ["x.b", "x.a", "x.gone", "y.a"]) await bucket.put(key, "1");
    await bucket.delete("x.gone");
    const watch = await watched(bucket, { pattern: "x.*", from: "current" });
    expect(watch.seen()).toEqual(["x.b=1", "x.a=1"]);
    await other.put("y.a", "2");
    await other.put("x.c", "2");
    await other.delete("x.a");
    await until(() => watch.changes.length === 4);
    expect(watch.seen().slice(2)).toEqual(["x.c=2", "x.a=gone"]);
    expect(watch.changes.map(({ current }) => current)).toEqual([true, true, false, false]);
  });

  test("a watch can start from now, or from a revision", async () => {
    const { bucket, other } = await setUp();
    const revision = await other.put("a", "1");
    await other.put("b", "1");
    const [later, resumed] = [await watched(bucket, { from: "now" }), await watched(bucket, { from: revision })];
    await bucket.put("c", "1");
    await until(() => later.seen().includes("c=1") && resumed.seen().includes("c=1"));
    expect([later.seen(), resumed.seen()]).toEqual([["c=1"], ["b=1", "c=1"]]);
  });

  test("a slow watcher gets one change at a time, in order, and ends at each key's latest", async () => {
    const { bucket, other } = await setUp();
    let handling = 0;
    let overlaps = 0;
    const watch = await watched(bucket, { from: "now" }, async () => {
      overlaps += handling++;
      await bucket.get("k0");
      await new Promise(setImmediate);
      handling--;
    });
    for (let i = 0; i < 200; i++) await [bucket, other][i % 2].put(`k${i % 5}`, `${i}`, { sync: false });
    await until(() => watch.changes.at(-1)?.value === "199");
    const revisions = watch.changes.map(({ revision }) => revision);
    expect(revisions).toEqual([...new Set(revisions)].sort((a, b) => a - b));
    expect([...new Map(watch.changes.map(({ key, value }) => [key, value])).values()].sort()).toEqual([
      "195",
      "196",
      "197",
      "198",
      "199",
    ]);
    expect(overlaps).toBe(0);
  });

  test("a watcher can read what it is told of, and all that was written before that", async () => {
    const { store, second, bucket, other } = await setUp();
    const found = [];
    await other.watch({ pattern: "result.*", from: "now" }, async ({ key, value, revision }) => {
      const [entry, state] = await Promise.all([other.get(key), other.get(`state.${value}`)]);
      const [blob, log] = await Promise.all([second.blobs.get(`b/${value}`), second.logs.read(`l/${value}`, 0)]);
      found.push([entry.revision === revision, state.revision < revision, blob.length, log.length]);
    });
    for (let i = 0; i < 10; i++) {
      await Promise.all([store.blobs.put(`b/${i}`, Buffer.from("x")), store.logs.append(`l/${i}`, Buffer.from("x"))]);
      await bucket.commit([
        { key: `state.${i}`, value: "1" },
        { key: `result.${i}`, value: `${i}`, needs: [0] },
      ]);
    }
    await until(() => found.length === 10);
    expect(found).toEqual(Array(10).fill([true, true, 1, 1]));
  });

  test("a stopped watch receives nothing more", async () => {
    const { bucket } = await setUp();
    const [stopped, witness] = [await watched(bucket, { from: "now" }), await watched(bucket, { from: "now" })];
    stopped.stop();
    await stopped.done;
    await bucket.put("a", "1");
    await until(() => witness.changes.length === 1);
    expect(stopped.changes).toEqual([]);
  });

  test("a watch never ends in silence", async () => {
    const { bucket, store } = await setUp();
    const fail = () => Promise.reject(new Error("from the handler"));
    const [failing, open] = [await watched(bucket, { from: "now" }, fail), await watched(bucket, { from: "now" })];
    await bucket.put("a", "1");
    await expect(failing.done).rejects.toThrow("from the handler");
    await expect(watched(bucket, { from: "current" }, fail)).rejects.toThrow("from the handler");
    await store.close();
    await expect(open.done).rejects.toThrow("closed");
  });
}

function leases(setUp) {
  test("an expired key is gone for readers and watchers, and one of two racers creates it again", async () => {
    const { bucket, other } = await setUp();
    const watch = await watched(other, { from: "now" });
    await bucket.put("lock", "1", { ttlMs: 1000 });
    await until(() => watch.seen().includes("lock=gone"));
    expect(await bucket.get("lock")).toBeUndefined();
    expect(await bucket.list()).toEqual([]);
    const results = await Promise.all([bucket, other].map((each) => each.put("lock", "2", { expect: absent })));
    expect(results.filter((result) => result === "conflict")).toHaveLength(1);
  });

  test("a key lasts for its time to live, and then expires though its writer has gone", async () => {
    const { store, second, bucket, other } = await setUp();
    const watch = await watched(other, { from: "current" });
    const before = Date.now();
    const revision = await bucket.put("heartbeat", "1", { ttlMs: 1000, sync: false });
    if (store !== second) await store.close();
    await until(() => watch.seen().includes("heartbeat=gone"));
    // A timer may fire a millisecond early.
    expect(Date.now() - before).toBeGreaterThanOrEqual(995);
    expect(await other.put("heartbeat", "2", { expect: revision, ttlMs: 1000 })).toBe("conflict");
  });

  test("a write replaces the time to live, with no gap", async () => {
    const { bucket } = await setUp();
    const watch = await watched(bucket, { from: "now" });
    await Promise.all([
      bucket.put("renewed", "1", { ttlMs: 1000 }),
      bucket.put("renewed", "2", { ttlMs: 600_000 }),
      bucket.put("kept", "1", { ttlMs: 1000 }),
      bucket.put("kept", "2"),
      bucket.put("witness", "1", { ttlMs: 2000 }),
    ]);
    await until(() => watch.seen().includes("witness=gone"));
    expect(watch.seen().filter((change) => change.endsWith("gone"))).toEqual(["witness=gone"]);
    expect(await keysOf(bucket)).toEqual(["kept", "renewed"]);
  });
}

function blobs(setUp) {
  test("a blob keeps its first content, of any bytes", async () => {
    const { store, second } = await setUp();
    const bytes = Buffer.alloc(3_000_000, Buffer.from([0, 255, 10]));
    expect(await store.blobs.get("a/b")).toBeUndefined();
    await store.blobs.put("a/b", bytes);
    await store.blobs.put("a/b", Buffer.from("other"));
    expect(bytes.equals(await second.blobs.get("a/b"))).toBe(true);
  });

  test("blobs and logs are removed by prefix, and others stay", async () => {
    const { store, second } = await setUp();
    for (const kind of [store.blobs, store.logs]) await kind.removeUnder(["r/1/"]);
    for (const name of ["r/1/a", "r/1/b/c", "r/10/a", "r/2/a", "s/1"]) {
      await store.blobs.put(name, Buffer.from(name));
      await store.logs.append(name, Buffer.from(name));
    }
    await store.blobs.removeUnder(["r/1/", "r/2/"]);
    expect(await second.logs.names("r/")).toHaveLength(4);
    await store.logs.removeUnder(["r/1/", "r/2/"]);
    await store.reclaim();
    expect([await second.blobs.names("r/"), await second.logs.names("r/")]).toEqual([["r/10/a"], ["r/10/a"]]);
    expect([await second.blobs.get("r/1/a"), await second.logs.read("r/1/a", 0)]).toEqual([undefined, []]);
    await store.blobs.put("r/1/a", Buffer.from("anew"));
    expect(Buffer.from(await second.blobs.get("r/1/a")).toString()).toBe("anew");
  });

  test("blobs and logs are removed by age, and putting a blob again resets its age", async () => {
    const { store, second } = await setUp();
    const tick = async () => {
      const now = Date.now();
      await until(() => Date.now() > now + 2);
      return Date.now();
    };
    await store.logs.trim(Date.now());
    for (const name of ["d/old", "d/renewed"]) await store.blobs.put(name, Buffer.from(name));
    for (const log of ["l/old", "l/long", "l/old"]) await store.logs.append(log, Buffer.from("old"));
    const between = await tick();
    await tick();
    await store.blobs.put("d/renewed", Buffer.from("d/renewed"));
    await store.logs.append("l/long", Buffer.from("new"));
    for (const name of ["d/old", "d/renewed", "d/none"]) await second.blobs.removeIfOlder(name, between);
    await second.logs.trim(between);
    expect([await store.blobs.names("d/"), await store.logs.names("l/")]).toEqual([["d/renewed"], ["l/long"]]);
    expect(Buffer.from(await store.blobs.get("d/renewed")).toString()).toBe("d/renewed");
    expect(textOf(await store.logs.read("l/long", 0))).toBe("new");
  });

  test("a blob that is put as it is removed is whole", async () => {
    const { store, second } = await setUp();
    const bytes = Buffer.alloc(300_000, 7);
    for (let round = 0; round < 100; round++) {
      await store.blobs.put("d/raced", bytes);
      const before = Date.now() + 1;
      await until(() => Date.now() > before);
      await Promise.all([second.blobs.removeIfOlder("d/raced", before), store.blobs.put("d/raced", bytes)]);
      expect(bytes.equals(await second.blobs.get("d/raced"))).toBe(true);
    }
  });
}

function logs(setUp) {
  test("a log reads back in order, from any position and from its end", async () => {
    const { store, second } = await setUp();
    const lines = Array.from({ length: 100 }, (_, i) => `${i}\n`);
    await Promise.all(
      lines.flatMap((line) => ["r/1", "r/2", "s/1"].map((log) => store.logs.append(log, Buffer.from(line)))),
    );
    const parts = [];
    for (
      let next = await second.logs.read("r/1", 0);
      next.length > 0;
      next = await second.logs.read("r/1", parts.at(-1).position)
    ) {
      parts.push(...next);
    }
    expect(textOf(parts)).toBe(lines.join(""));
    expect(textOf(await second.logs.tail("r/1", 2))).toBe("98\n99\n");
    expect(textOf(await second.logs.tail("r/1", 2, parts[50].position))).toBe("48\n49\n");
    expect(textOf(await second.logs.tail("r/1", 5, parts[1].position))).toBe("0\n");
    expect([await second.logs.tail("r/1", 1, parts[0].position), await second.logs.tail("none", 1)]).toEqual([[], []]);
    expect(await second.logs.names("r/")).toEqual(["r/1", "r/2"]);
    expect(await second.logs.read("none", 0)).toEqual([]);
  });
}

function dumps(setUp) {
  async function dumped(store, meanwhile = () => {}) {
    const content = { buckets: {}, entries: {}, blobs: {}, logs: {} };
    for await (const pieces of store.dump({ first: "test", except: "skipped" })) {
      for (const { kind, name, bucket, key, value, keyTtl, expiresAtMs, bytes } of pieces) {
        if (kind === "bucket") content.buckets[name] = keyTtl;
        else if (kind === "entry") content.entries[`${bucket} ${key}`] = value && { value, expiresAtMs };
        else content[`${kind}s`][name] = (content[`${kind}s`][name] ?? "") + Buffer.from(bytes);
      }
      await meanwhile();
    }
    return content;
  }

  test("it has every bucket but one, with times to live, and all blobs and logs", async () => {
    const { store, second, bucket } = await setUp();
    const before = Date.now();
    await bucket.put("brief", "1", { ttlMs: 60_000 });
    await bucket.put("gone", "2");
    await bucket.delete("gone");
    for (const name of ["plain", "skipped"]) await store.bucket(name, "plain").put("a.b", '"é"');
    await store.blobs.put("d/blob", Buffer.from("bytes"));
    for (const part of ["one ", "two"]) await store.logs.append("l/1", Buffer.from(part));
    const content = await dumped(second);
    expect(content).toEqual({
      buckets: { test: true, plain: false },
      entries: { "test brief": { value: "1", expiresAtMs: expect.any(Number) }, "plain a.b": { value: '"é"' } },
      blobs: { "d/blob": "bytes" },
      logs: { "l/1": "one two" },
    });
    expect(content.entries["test brief"].expiresAtMs).toBeGreaterThanOrEqual(before + 60_000);
    expect(content.entries["test brief"].expiresAtMs).toBeLessThanOrEqual(Date.now() + 60_001);
  });

  test("under writes, a bucket is as it was at one moment, and the blobs that it names are there", async () => {
    const { store, second, bucket } = await setUp();
    let count = 0;
    const step = async () => {
      await store.blobs.put(`d/${++count}`, Buffer.from("x"));
      for (const key of ["a", "z"]) await bucket.put(key, `${count}`);
    };
    await step();
    await Promise.all(Array.from({ length: 3000 }, (_, i) => bucket.put(`m${i}`, "0")));
    await bucket.put("z", "1");
    const { entries, blobs } = await dumped(second, step);
    const [first, last] = ["a", "z"].map((key) => Number(entries[`test ${key}`].value));
    expect([0, 1]).toContain(first - last);
    expect(blobs).toHaveProperty([`d/${first}`]);
    expect(Object.keys(entries)).toHaveLength(3002);
  });
}

export function conformance(open, { valueBytes = limits.stateValueBytes } = {}) {
  async function setUp(use = "expiring") {
    const [store, second] = await open();
    onTestFinished(() => Promise.all([store.close(), second.close()]));
    return { store, second, bucket: store.bucket("test", use), other: second.bucket("test", use) };
  }
  for (const topic of [writes, commits, listings, buckets, watches, leases, blobs, logs, dumps])
    describe(topic.name, () => topic(setUp, { valueBytes }));
}
