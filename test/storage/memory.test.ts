import { systemClock } from "../../src/platform/clock.js";
import { MemoryStore } from "../../src/storage/memory/store.js";
import { MemoryQueue } from "../support/memory-queue.js";
import { conformance } from "./conformance.js";
import { queueConformance } from "./queue-conformance.js";

conformance(() => {
  const store = new MemoryStore(systemClock);
  return [store, store];
});

queueConformance(() => {
  const queue = new MemoryQueue();
  return [queue, queue, queue];
});
