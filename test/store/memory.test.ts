import { expect, test } from "vitest";
import { MemoryQueue } from "../../src/store/memory/queue.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { systemClock } from "../../src/system/clock.js";
import { conformance } from "./conformance.js";

conformance(() => {
  const store = new MemoryStore(systemClock);
  return [store, store];
});

test("a queue keeps each pool in order, and an offer made again takes its old place", async () => {
  const queue = new MemoryQueue();
  const stopping = new AbortController();
  for (const [id, message] of [
    ["a", 1],
    ["b", 2],
    ["a", 3],
  ])
    queue.offer("busy", id, message);
  queue.offer("busy", "c", 4);
  expect([queue.withdraw("busy", "c"), queue.withdraw("busy", "c")]).toEqual([true, false]);
  const idle = queue.take("idle", stopping.signal);
  expect([await queue.take("busy", stopping.signal), await queue.take("busy", stopping.signal)]).toEqual([3, 2]);
  stopping.abort();
  expect(await idle).toBeUndefined();
});
