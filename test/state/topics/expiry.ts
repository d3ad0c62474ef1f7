import { expect, test } from "vitest";
import { ChangedError } from "../../../src/state/index.js";
import { billing, watched } from "../../support/state.js";

export function expiry(setUp) {
  test("an expired key is gone though its writer is, and exactly one of two creates it again", async () => {
    const { ours, theirs, store } = await setUp();
    const watch = await watched(ours.locks);
    const writer = await billing(store);
    const revision = await writer.locks.createTtl("lock", 1, 4000);
    await writer.close();
    await expect(ours.locks.createTtl("lock", 2, 2000)).rejects.toThrow(ChangedError);
    await watch.receives("lock=gone");
    expect(watch.changes[1]).toStrictEqual({
      state: "locks",
      key: "lock",
      op: "delete",
      revision: expect.any(Number),
      current: false,
    });
    expect([await ours.locks.get("lock"), await ours.locks.keys()]).toEqual([undefined, []]);
    expect((await watched(theirs.locks)).changes).toEqual([]);
    await expect(ours.locks.update("lock", 2, revision)).rejects.toThrow(ChangedError);
    const results = await Promise.allSettled([ours, theirs].map(({ locks }) => locks.create("lock", 2)));
    expect(results.map(({ reason }) => reason?.name).sort()).toEqual(["ChangedError", undefined]);
  });

  test("a time to live is rounded up, renewed without a gap, and cleared by a plain write", async () => {
    const { locks } = (await setUp()).ours;
    const watch = await watched(locks);
    await locks.update("updated", 2, await locks.createTtl("updated", 1, 4000), { ttlMs: 600_000 });
    await locks.createTtl("renewed", 1, 4000);
    await locks.renewTtl("renewed", 2, 600_000);
    await locks.createTtl("put", 1, 4000);
    await locks.put("put", 2);
    await Promise.all([locks.createTtl("rounded", 1, 1001), locks.renewTtl("second", 1, 1000)]);
    await locks.modify("modified", () => 1, { ttlMs: 5000 });
    await watch.receives("modified=gone");
    expect(watch.seen().filter((word) => word.endsWith("gone"))).toEqual([
      "second=gone",
      "rounded=gone",
      "modified=gone",
    ]);
    expect(await locks.keys()).toEqual(["put", "renewed", "updated"]);
  });

  test("a time to live under a second, or on a state without keyTtl, is refused", async () => {
    const { cursors, locks } = (await setUp()).ours;
    for (const ttlMs of [999, 0, -1, Number.NaN, Infinity, "5000", undefined]) {
      await expect(locks.createTtl("a", 1, ttlMs)).rejects.toThrow("a time to live is from 1000 ms to 100 years");
    }
    const calls = [
      cursors.createTtl("a", 1, 1000),
      cursors.renewTtl("a", 1, 1000),
      cursors.update("a", 1, 1, { ttlMs: 1000 }),
    ];
    for (const { reason } of await Promise.allSettled(calls))
      expect(reason.message).toContain("declare it with keyTtl: true");
    await locks.createTtl("longest", 1, 100 * 365 * 86_400_000);
    expect([await cursors.keys(), await locks.keys()]).toEqual([[], ["longest"]]);
  });
}
