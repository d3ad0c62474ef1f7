import { once } from "node:events";
import { expect, test } from "vitest";
import { LockLostError } from "../../../src/state/index.js";
import { until } from "../../support/project.js";
import { failure, rises, times, watched } from "../../support/state.js";

const ttlMs = 10_000;

export function locks(setUp) {
  test("holders take turns, with fences that rise", async () => {
    const { ours, theirs } = await setUp();
    const fences = [];
    let inside = 0;
    const results = await times(30, (i) =>
      [ours, theirs][i % 2].locks.lock("job", { ttlMs }, async ({ fence }) => {
        fences.push(fence);
        const others = inside++;
        await ours.cursors.put("work", i);
        inside--;
        return others;
      }),
    );
    expect([results, rises(fences)]).toEqual([Array(30).fill(0), true]);
    expect(await ours.locks.keys()).toEqual([]);
  });

  test("a lock inside its own work fails at once, through any connection and any lock in between", async () => {
    const { ours, theirs } = await setUp();
    const errors = await ours.locks.lock("job", { ttlMs }, () =>
      ours.locks.lock("other", { ttlMs }, () =>
        Promise.all([ours, theirs].map(({ locks }) => failure(locks.lock("job", { ttlMs }, () => "taken twice")))),
      ),
    );
    for (const error of errors)
      expect(error).toMatchObject({ name: "StateError", key: "job", message: expect.stringMatching(/its own work/) });
    expect(await ours.locks.keys()).toEqual([]);
  });

  test("the same key of another store is another lock", async () => {
    const [{ ours }, elsewhere] = [await setUp(), await setUp()];
    expect(await ours.locks.lock("job", { ttlMs }, () => elsewhere.ours.locks.lock("job", { ttlMs }, () => 1))).toBe(1);
  });

  test("what its work left to do later waits for the next holder, as any caller does", async () => {
    const { ours } = await setUp();
    const [order, go] = [[], new AbortController()];
    const later = [];
    const first = ours.locks.lock("job", { ttlMs }, () => {
      later.push(once(go.signal, "abort").then(() => ours.locks.lock("job", { ttlMs }, () => order.push("later"))));
    });
    const second = ours.locks.lock("job", { ttlMs }, async () => {
      go.abort();
      await ours.cursors.put("work", 1);
      order.push("second");
    });
    await Promise.all([first, second]);
    await Promise.all(later);
    expect(order).toEqual(["second", "later"]);
  });

  test("a holder that takes the lock again and again lets another in", async () => {
    const { ours, theirs } = await setUp();
    let isServed = false;
    let turns = 0;
    const greedy = (async () => {
      while (!isServed) await ours.locks.lock("job", { ttlMs }, () => turns++);
    })();
    await until(() => turns > 0);
    isServed = await theirs.locks.lock("job", { ttlMs }, () => true);
    await greedy;
    expect(isServed).toBe(true);
  });

  test("it is renewed without a gap for as long as the work takes", async () => {
    const { ours, theirs } = await setUp();
    const watch = await watched(theirs.locks);
    const signal = await ours.locks.lock("job", { ttlMs: 4000 }, async (lease) => {
      await until(() => watch.changes.length > 4);
      expect(watch.changes.filter(({ op }) => op === "delete")).toEqual([]);
      return lease.signal;
    });
    await watch.receives("job=gone");
    expect(signal.aborted).toBe(false);
  });

  test("work that throws gives the lock back", async () => {
    const { locks } = (await setUp()).ours;
    await expect(locks.lock("job", { ttlMs }, () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    expect(await locks.get("job")).toBeUndefined();
  });

  test("a holder whose key is taken is notified, and leaves the taker's key alone", async () => {
    const { ours, theirs } = await setUp();
    const notified = await failure(
      ours.locks.lock("job", { ttlMs: 6000 }, ({ signal }) =>
        Promise.all([once(signal, "abort"), theirs.locks.put("job", 1)]),
      ),
    );
    const endedBeforeNotice = await failure(ours.locks.lock("other", { ttlMs }, () => theirs.locks.put("other", 1)));
    for (const error of [notified, endedBeforeNotice]) {
      expect([error.name, error.message]).toEqual(["LockLostError", expect.stringContaining("changed or deleted")]);
    }
    expect(await ours.locks.keys()).toEqual(["job", "other"]);
  });

  test("work that never yields for longer than the lease has lost it", async () => {
    const { locks } = (await setUp()).ours;
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    await expect(locks.lock("job", { ttlMs: 1000 }, block)).rejects.toThrow(LockLostError);
  });

  test("a waiter can give up, and takes over at once from a holder that closes", async () => {
    const { ours, theirs } = await setUp();
    const fences = [];
    const held = failure(
      theirs.locks.lock("job", { ttlMs: 600_000 }, ({ signal, fence }) => fences.push(fence) && once(signal, "abort")),
    );
    await until(() => fences.length > 0);
    const impatient = new AbortController();
    const waiters = times(2, () => failure(ours.locks.lock("job", { ttlMs, signal: impatient.signal }, () => "ran")));
    const patient = ours.locks.lock("job", { ttlMs }, ({ fence }) => fence);
    impatient.abort("enough");
    expect(await waiters).toEqual(["enough", "enough"]);
    await theirs.close();
    expect((await held).message).toContain("the lock was lost: the connection was closed");
    expect(await patient).toBeGreaterThan(fences[0]);
  });
}
