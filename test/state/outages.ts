// What State does when NATS fails. Each test has servers of its own, to kill and freeze.
import { getEventListeners, once } from "node:events";
import { jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { describe, expect, test } from "vitest";
import { ChangedError, LockLostError, UnknownOutcomeError } from "../../src/state/index.js";
import { ownDeployment, rawClient } from "../support/nats.js";
import { until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";
import { billing, failure, inOrder, times, valuesAfter, watched } from "../support/state.js";

function lostAnswers(setUp) {
  /** Makes a call whose write or answer is lost, and lets `meanwhile` run before its client is back. */
  async function losing(proxies, what, call, meanwhile = () => {}) {
    const lost = proxies[what]();
    const outcome = call().catch((error) => error);
    await lost;
    await meanwhile();
    proxies.restore();
    return outcome;
  }

  test.each(["loseAnswer", "loseWrite"])("%s: every kind of write is applied once, and succeeds", async (what) => {
    const { near, far, proxies, lastRevision } = await setUp();
    const { locks } = far;
    const start = await locks.createTtl("warm", 0, 600_000);
    expect(await losing(proxies, what, () => locks.create("a", 1))).toBe(start + 1);
    expect(await losing(proxies, what, () => locks.update("a", 2, start + 1))).toBe(start + 2);
    expect(await losing(proxies, what, () => locks.put("a", 3))).toBe(start + 3);
    expect(await losing(proxies, what, () => locks.modify("a", (n) => n + 1))).toMatchObject({ value: 4 });
    expect(await losing(proxies, what, () => locks.delete("a", { revision: start + 4 }))).toBeUndefined();
    expect(await losing(proxies, what, () => locks.renewTtl("b", 1, 600_000))).toBe(start + 6);
    expect(await losing(proxies, what, () => locks.delete("b"))).toBeUndefined();
    expect([await near.locks.keys(), await lastRevision("billing_locks")]).toEqual([["warm"], start + 7]);
  });

  test("a write that was overwritten before its client came back still succeeded, once", async () => {
    const { near, far, proxies } = await setUp();
    const start = await far.cursors.put("a", 0);
    const overwrite = () => near.cursors.put("a", "theirs");
    expect(await losing(proxies, "loseAnswer", () => far.cursors.update("a", 1, start), overwrite)).toBe(start + 1);
    expect(await losing(proxies, "loseAnswer", () => far.cursors.put("a", 2), overwrite)).toBe(start + 3);
    expect(await near.cursors.get("a")).toMatchObject({ value: "theirs", revision: start + 4 });
  });

  test("what was known of a deleted bucket is not held against its successor", async () => {
    const { store, near, far, proxies, deployment } = await setUp();
    await times(50, (i) => far.cursors.put(`k${i}`, i));
    await (await jetstreamManager(await rawClient(store))).streams.delete("KV_billing_cursors");
    await far.cursors.put("n", 0);
    const meanwhile = async () => {
      await near.cursors.modify("n", (n) => n + 100);
      await Promise.all(deployment.servers.map((server) => server.restart("SIGTERM")));
    };
    await losing(proxies, "loseAnswer", () => far.cursors.modify("n", (n) => n + 1), meanwhile);
    expect((await near.cursors.get("n")).value).toBe(101);
  });

  test("a bucket that forgets sooner than the client is back gives an unknown outcome", async () => {
    const { store, far, proxies, lastRevision } = await setUp();
    const bucket = await new Kvm(await rawClient(store)).create("billing_cursors", { ttl: 1000 });
    const forgotten = () => until(async () => (await bucket.status()).values === 0);
    const outcome = await losing(proxies, "loseAnswer", () => far.cursors.put("a", 1), forgotten);
    // The id goes with a timer of its own, so it may just be remembered.
    expect([outcome === 1 || outcome instanceof UnknownOutcomeError, await lastRevision("billing_cursors")]).toEqual([
      true,
      1,
    ]);
  });

  test("a subscriber to everything does not keep a write from creating its bucket", async () => {
    const { store, near } = await setUp();
    const tap = await rawClient(store);
    tap.subscribe("$KV.>");
    await tap.flush();
    expect(await near.cursors.create("a", 1)).toBe(1);
  });

  test("a write that never arrived loses to the one that took its revision", async () => {
    const { near, far, proxies } = await setUp();
    const start = await far.cursors.put("a", 0);
    const win = async () => {
      await near.cursors.put("other", 0);
      await near.cursors.update("a", "theirs", start);
    };
    expect(await losing(proxies, "loseWrite", () => far.cursors.update("a", 1, start), win)).toBeInstanceOf(
      ChangedError,
    );
  });

  test("after a restart a write is found by its id, or its outcome is unknown; it is never applied again", async () => {
    const { near, far, proxies, deployment } = await setUp();
    const restart = () => Promise.all(deployment.servers.map((server) => server.restart("SIGTERM")));
    const start = await far.cursors.put("a", 0);
    expect(await losing(proxies, "loseAnswer", () => far.cursors.update("a", 1, start), restart)).toBe(start + 1);
    expect(await losing(proxies, "loseWrite", () => far.cursors.put("a", 2), restart)).toBe(start + 2);
    const overwriteAndRestart = () => near.cursors.put("a", 100).then(restart);
    for (const call of [() => far.cursors.put("a", 3), () => far.cursors.modify("a", (n) => n + 1)]) {
      const outcome = await losing(proxies, "loseAnswer", call, overwriteAndRestart);
      // A cluster's log may still hold the write, and then it remembers.
      if (deployment.servers.length === 1 || outcome instanceof Error)
        expect(outcome).toBeInstanceOf(UnknownOutcomeError);
      expect((await near.cursors.get("a")).value).toBe(100);
    }
  });
}

function failingServers(setUp) {
  test.each(["SIGKILL", "SIGTERM", "SIGSTOP"])("calls and a watch ride out %s of the leader", async (signal) => {
    const { store, near, far, proxies, deployment, lastRevision } = await setUp();
    await near.cursors.put("still", 0);
    const watches = await times(4, async () => watched((await billing(store)).cursors));
    const counts = [0, 0, 0, 0];
    let isOver = false;
    const writing = times(4, async (i) => {
      const { cursors } = await billing(store);
      const key = `k${i}`;
      for (; !isOver; counts[i]++) {
        await (i % 2 ? cursors.put(key, counts[i] + 1) : cursors.modify(key, (n = 0) => n + 1));
        expect((await cursors.get(key)).value).toBe(counts[i] + 1);
        if (counts[i] % 10 === 0) expect(await cursors.keys("still")).toEqual(["still"]);
      }
    });
    const progress = (before = [...counts]) =>
      Promise.race([writing, until(() => counts.every((n, i) => n > before[i] + 20))]);
    await progress();
    const leader = await deployment.leaderOf(store, "billing_cursors");
    if (signal === "SIGSTOP") leader.child.kill(signal);
    else await leader.kill(signal);
    // A cluster goes on without it. A lone server stays frozen until a client has given up an answer and asks again.
    if (deployment.servers.length > 1) await progress();
    else if (signal === "SIGSTOP") {
      let reads = 0;
      proxies.toServer = (text) => {
        reads += Number(text.includes("MSG.GET"));
        return text;
      };
      // A signal takes a moment to stop every thread, and until then a read is answered.
      const isAskedTwice = async () => {
        reads = 0;
        let isAnswered = false;
        far.cursors.get("still").then(
          () => (isAnswered = true),
          () => {},
        );
        await until(() => reads > 1 || isAnswered);
        return reads > 1;
      };
      while (!(await isAskedTwice()));
    }
    if (signal === "SIGSTOP") leader.child.kill("SIGCONT");
    else await leader.start();
    await progress();
    isOver = true;
    await writing;
    expect(await lastRevision("billing_cursors")).toBe(counts.reduce((sum, n) => sum + n, 1));
    for (const { changes } of watches) {
      await until(() => counts.every((n, i) => valuesAfter(changes)[`k${i}`] === n));
      expect([inOrder(changes), changes.filter(({ op }) => op === "delete")]).toEqual([true, []]);
    }
  });

  test("a holder that is cut off is notified before another gets the lock", async () => {
    const { near, far, proxies } = await setUp();
    const leases = [];
    const held = failure(
      far.locks.lock("job", { ttlMs: 2000 }, (given) => leases.push(given) && once(given.signal, "abort")),
    );
    const lease = await until(() => leases[0]);
    proxies.cut();
    const next = await near.locks.lock("job", { ttlMs: 2000 }, ({ fence }) => [
      lease.signal.aborted,
      fence > lease.fence,
    ]);
    expect([await held, next]).toEqual([expect.any(LockLostError), [true, true]]);
  });
}

function brokenWatches(setUp) {
  test("keys whose markers expired during a break are reported as deleted, in order", async () => {
    const { store, near, far, proxies } = await setUp();
    const client = await rawClient(store);
    const bucket = await new Kvm(client).create("billing_locks", { markerTTL: 1000 });
    await near.locks.put("kept", 1);
    const watch = await watched(far.locks);
    for (const key of ["a", "b"]) await near.locks.createTtl(key, 1, 2000);
    await watch.receives("b=1");
    proxies.cut();
    await until(async () => (await bucket.status()).values === 1);
    await near.locks.put("later", 1);
    proxies.restore();
    await watch.receives("later=1");
    expect([watch.seen().slice(3), inOrder(watch.changes)]).toEqual([["a=gone", "b=gone", "later=1"], true]);
  });

  test("so are keys whose markers expired while the handler was busy", async () => {
    const { store, near, far } = await setUp();
    const bucket = await new Kvm(await rawClient(store)).create("billing_locks", { markerTTL: 1000 });
    await near.locks.put("a", 1);
    // More than one pull brings, so that the marker cannot be fetched ahead.
    await times(1500, (i) => near.locks.put(`k${i}`, 1));
    async function slowHandler({ key, op }) {
      if (key !== "a" || op !== "put") return;
      await bucket.purge("a", { ttl: "1s" });
      await until(async () => (await bucket.status()).values === 1500);
    }
    const watch = await watched(far.locks, "", slowHandler);
    await watch.receives("a=gone");
    expect([Object.keys(valuesAfter(watch.changes)).length, inOrder(watch.changes)]).toEqual([1500, true]);
  });

  test("and their revisions leave room for the changes that the watcher has yet to get", async () => {
    const { store, near, far, proxies } = await setUp();
    const bucket = await new Kvm(await rawClient(store)).create("billing_locks", { markerTTL: 1000 });
    const stuck = new AbortController();
    for (const key of ["a", "b"]) await near.locks.put(key, 1);
    const watch = await watched(far.locks, "", ({ key }) => key === "stall" && once(stuck.signal, "abort"));
    await near.locks.put("stall", 1);
    await until(() => getEventListeners(stuck.signal, "abort").length > 0);
    await near.locks.put("fetched", 1);
    await new Promise((ranOut) => {
      proxies.toClient = (text) => (text.includes(" 408 ") && ranOut()) || text;
    });
    await near.locks.put("unfetched", 1);
    for (const key of ["a", "b"]) await bucket.purge(key, { ttl: "1s" });
    await until(async () => (await bucket.status()).values === 3);
    stuck.abort();
    await watch.receives("b=gone");
    expect([watch.seen().slice(3), inOrder(watch.changes)]).toEqual([
      ["fetched=1", "unfetched=1", "a=gone", "b=gone"],
      true,
    ]);
  });

  test("a watch whose consumer is removed goes on, and a stopped one leaves none behind", async () => {
    const { store, near } = await setUp();
    const manager = await jetstreamManager(await rawClient(store));
    const consumers = () => manager.consumers.list("KV_billing_cursors").next();
    const watch = await watched(near.cursors);
    await manager.consumers.delete("KV_billing_cursors", (await consumers())[0].name);
    await near.cursors.put("a", 1);
    await watch.receives("a=1");
    watch.stop();
    await until(async () => (await consumers()).length === 0);
  });

  test.each(["deleted", "made anew"])("a watch whose bucket is %s ends with an error", async (fate) => {
    const { store, near } = await setUp();
    await times(5, (i) => near.cursors.put(`k${i}`, 1));
    const { done } = await watched(near.cursors);
    await (await jetstreamManager(await rawClient(store))).streams.delete("KV_billing_cursors");
    if (fate === "made anew") await (await billing(store)).cursors.put("new", 1);
    await expect(done).rejects.toThrow(
      "billing.cursors (bucket billing_cursors): its bucket was deleted, or recreated",
    );
  });

  test("a handler that is stuck holds back the server, not memory", async () => {
    const { near, far, proxies } = await setUp();
    let received = 0;
    const stuck = new AbortController();
    const watch = await watched(far.cursors, "", () => stuck.signal.aborted || once(stuck.signal, "abort"));
    proxies.toClient = (text) => {
      received += text.length;
      return text;
    };
    await near.cursors.put("first", 1);
    for (let i = 0; i < 100; i++) await near.cursors.put(`k${i}`, "x".repeat(200_000));
    await far.cursors.get("first");
    expect(received).toBeLessThan(2.5e6);
    stuck.abort();
    await until(() => watch.changes.length === 101);
  });
}

export function outages(size) {
  async function setUp() {
    const deployment = await ownDeployment(size);
    const store = deployment.newStore();
    const proxies = await Proxies.before(store);
    const lastRevision = async (bucket) =>
      (await until(() => deployment.streamInfo(store, `KV_${bucket}`))).state.last_seq;
    return { deployment, store, proxies, lastRevision, near: await billing(store), far: await billing(proxies.store) };
  }
  for (const topic of [lostAnswers, failingServers, brokenWatches]) describe(topic.name, () => topic(setUp));
}
