// The permissions that each kind of process needs on NATS.
import { patterns } from "../model/keys.js";
import { graphsState } from "../state/checks.js";
import type { GrantsAsked } from "../store/grants.js";
import { pulsesBucket, type Records, recordsBucket } from "./records.js";

export const roles = {
  /** Also the role of whoever publishes, starts, reruns or runs. */
  daemon: { own: [recordsBucket, pulsesBucket, graphsState.bucket], create: true, rest: "manage" },
  worker: {
    own: [graphsState.bucket],
    partly: { [recordsBucket]: patterns.ofTasks, [pulsesBucket]: [patterns.pulses, patterns.allPoolLeases] },
    create: false,
    rest: "work",
  },
  viewer: { own: [], partly: { [recordsBucket]: [], [pulsesBucket]: [] }, create: false, rest: "read" },
} satisfies Record<string, Omit<GrantsAsked, "read">>;

/** Creates the streams and buckets that a worker writes to but may not create. */
export async function provideForWorkers({ store }: Records): Promise<void> {
  if (store.queue) await Promise.all([store.provision(), store.declare(graphsState.bucket, { keyTtl: true })]);
}
