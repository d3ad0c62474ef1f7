// Describes what a submitted task waits for while it is not running, for `status`, `why`, `queues` and the web UI.

import type { Node } from "../../core/graph/graph.js";
import { type Slots, slotsIn, type TaskState } from "../../core/records/records.js";
import { formatTime } from "../../util/time/duration.js";
import type { QueuePosition } from "./queue-position.js";

export interface WaitContext {
  readonly nowMs: number;
  /** True if a process is executing the run. */
  readonly served: boolean;
  readonly serving: readonly Slots[];
  /** The pools' store-wide limits. */
  readonly limits: ReadonlyMap<string, number>;
  readonly queued: QueuePosition | undefined;
}

type WaitingState = Extract<TaskState, { state: "waiting" }>;

export const describeWorkerWait = ({ pool }: Node): string => `a worker that serves the pool ${pool}`;

/** Checks whether a task's delay is over, so that it now only waits for a slot. */
const isDue = (taskState: WaitingState, nowMs: number): boolean =>
  taskState.for !== "source" && !taskState.wake && taskState.until_ms <= nowMs;

function describeDelay(taskState: WaitingState, nowMs: number): string {
  const at = formatTime(taskState.until_ms);
  if (taskState.for === "source" || taskState.wake)
    return taskState.reason + (taskState.until_ms - nowMs > 1000 * 365 * 86_400_000 ? "" : ` (until ${at})`);
  return taskState.for === "sensor"
    ? `${taskState.reason} (next look ${at})`
    : `attempt ${taskState.attempt + 1} at ${at}`;
}

function describeSlotWait(node: Node, { served, serving, limits, queued }: WaitContext): string {
  if (!served) return "the run to be resumed";
  if (queued) return `its run's turn (${queued.limit})`;
  if (serving.every((slots) => slotsIn(slots, node.pool) === 0)) return describeWorkerWait(node);
  const limit = limits.has(node.pool) ? `, whose store-wide limit is ${limits.get(node.pool)}` : "";
  return `a slot in the pool ${node.pool}${limit}`;
}

/** Describes what a task that no live worker holds is waiting for. A due sensor still says what it polls for. */
export function describeWait(node: Node, taskState: TaskState | undefined, context: WaitContext): string {
  if (taskState?.state !== "waiting") {
    const isLost = taskState !== undefined && (taskState.state === "running" || taskState.losses > 0) && context.served;
    return (
      describeSlotWait(node, context) + (isLost ? `, since attempt ${taskState.attempt} was lost with its process` : "")
    );
  }
  const isHeldUp = isDue(taskState, context.nowMs) && (taskState.for === "retry" || context.queued !== undefined);
  return isHeldUp ? describeSlotWait(node, context) : describeDelay(taskState, context.nowMs);
}
