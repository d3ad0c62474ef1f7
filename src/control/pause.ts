import { keys } from "../model/keys.js";
import type { Control } from "./control.js";
import { graphRecord, notPublished } from "./published.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

/** Stops or restarts a graph's schedule. Runs that have begun go on, and so do backfills. */
export async function setPaused(control: Control, graph: string, isPaused: boolean): Promise<Receipt> {
  const { records, world } = control;
  const request = { kind: isPaused ? "pause" : "resume", graph } as const;
  for (;;) {
    const current = await graphRecord(control, graph);
    if (!current) return refuse(control, request, await notPublished(control, graph));
    const { schedule, paused } = current.value;
    if (isPaused === (paused !== undefined)) return leaveReceipt(control, request, { kind: "unchanged" });
    if (isPaused && !schedule && current.value.sources !== "followed") {
      return refuse(control, request, `${graph} has no schedule, trigger or refresh to pause`);
    }
    const now = world.clock.now();
    const record = isPaused
      ? { ...current.value, paused: { at_ms: now, by: world.user } }
      : { ...current.value, paused: undefined, schedule: schedule && { ...schedule, since_ms: now } };
    if ((await records.graphs.update(keys.graph(graph), record, current.revision)) === "conflict") continue;
    return leaveReceipt(control, request, { kind: "applied" });
  }
}
