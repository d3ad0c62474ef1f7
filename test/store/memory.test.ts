import { MemoryQueue } from "../../src/store/memory/queue.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { systemClock } from "../../src/system/clock.js";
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
