import { getEventListeners, once } from "node:events";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Project, scratchFolder, until } from "../support/project.js";
import { billing, inOrder, times, watched } from "../support/state.js";
import { sqliteBackend } from "./backends.js";
import { stateConformance } from "./conformance.js";

stateConformance(sqliteBackend);

const sizeOf = (store) => statSync(join(store, "freshet.db")).size;

test("the file does not grow with the number of writes, deletes or expired keys", async () => {
  const store = scratchFolder();
  // Time moves only when it is told to, so that each round's keys have expired by the next.
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  let keys = 0;
  const churn = async (rounds) => {
    const { cursors, locks, close } = await billing(store);
    for (let round = 0; round < rounds; round++) {
      const once = (key) => [
        cursors.put("hot", key),
        cursors.put(key, 1),
        cursors.delete(key),
        locks.createTtl(key, 1, 1000),
      ];
      await times(500, () => Promise.all(once(`k${keys++}`)));
      vi.advanceTimersByTime(1000);
    }
    await close();
    return sizeOf(store);
  };
  const early = await churn(10);
  expect(await churn(50)).toBeLessThan(early * 1.2);
});

test("a watcher that fell behind compaction ends at the right state, in order", async () => {
  const store = scratchFolder();
  const [{ cursors }, watcher] = [await billing(store), await billing(store)];
  await times(6, (i) => cursors.put(`k${i}`, 0));
  const stuck = new AbortController();
  const watch = await watched(watcher.cursors, "", ({ key }) => key === "stall" && once(stuck.signal, "abort"));
  await cursors.put("stall", 0);
  await until(() => getEventListeners(stuck.signal, "abort").length > 0);
  await Promise.all([cursors.delete("k0"), cursors.delete("k1"), cursors.delete("k2"), cursors.put("k2", 1)]);
  await times(5000, (i) => cursors.put("hot", i));
  await Promise.all([cursors.delete("k3"), cursors.put("last", 1)]);
  stuck.abort();
  await watch.receives("last=1");
  expect(watch.seen().slice(7)).toEqual(["k0=gone", "k1=gone", "k2=1", "hot=4999", "k3=gone", "last=1"]);
  expect(inOrder(watch.changes)).toBe(true);
});

test("a watcher sees another process's writes through the change notifier, with its poll stopped", async () => {
  const project = new Project();
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const changes = (await billing(project.path("store"))).cursors.changes();
  await project.start("state put billing.cursors a 1").ended;
  expect((await changes.next()).value).toMatchObject({ key: "a", current: true });
  await project.start("state put billing.cursors b 2").ended;
  expect((await changes.next()).value).toMatchObject({ key: "b", value: 2, current: false });
});

test("when the folder is removed, writes are refused and watches end", async () => {
  const store = scratchFolder();
  const { cursors } = await billing(store);
  const { done } = await watched(cursors);
  rmSync(store, { recursive: true });
  await (await billing(store)).cursors.put("a", 1);
  await expect(cursors.put("b", 1)).rejects.toThrow("was removed or moved while in use");
  await expect(done).rejects.toThrow("was removed or moved while in use");
});
