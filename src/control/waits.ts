// Describes what a submitted task waits for while it is not running, for `status`, `why`, `queues` and the web UI.
import { formatTime } from "../model/duration.js";
import type { Node } from "../model/graph.js";
import { type Claim, type Slots, slotsIn } from "../model/records.js";
import type { Turn } from "./turns.js";

export interface Circumstances {
  readonly nowMs: number;
  /** True if a process is executing the run. */
  readonly served: boolean;
  readonly serving: readonly Slots[];
  /** The pools' store-wide limits. */
  readonly limits: ReadonlyMap<string, number>;
  readonly turn: Turn | undefined;
}

type Waiting = Extract<Claim, { state: "waiting" }>;

export const workerFor = ({ pool }: Node): string => `a worker that serves the pool ${pool}`;

/** Checks whether a task's delay is over, so that it now only waits for a slot. */
const isDue = (claim: Waiting, nowMs: number): boolean =>
  claim.for !== "source" && !claim.wake && claim.until_ms <= nowMs;

function timeAwaited(claim: Waiting, nowMs: number): string {
  const at = formatTime(claim.until_ms);
  if (claim.for === "source" || claim.wake)
    return claim.reason + (claim.until_ms - nowMs > 1000 * 365 * 86_400_000 ? "" : ` (until ${at})`);
  return claim.for === "sensor" ? `${claim.reason} (next look ${at})` : `attempt ${claim.attempt + 1} at ${at}`;
}

function roomAwaited(node: Node, { served, serving, limits, turn }: Circumstances): string {
  if (!served) return "the run to be resumed";
  if (turn) return `its run's turn (${turn.limit})`;
  if (serving.every((slots) => slotsIn(slots, node.pool) === 0)) return workerFor(node);
  const limit = limits.has(node.pool) ? `, whose store-wide limit is ${limits.get(node.pool)}` : "";
  return `a slot in the pool ${node.pool}${limit}`;
}

/** Describes what a task that no live worker holds is waiting for. A due sensor still says what it polls for. */
export function awaited(node: Node, claim: Claim | undefined, circumstances: Circumstances): string {
  if (claim?.state !== "waiting") {
    const isLost = claim !== undefined && (claim.state === "running" || claim.losses > 0) && circumstances.served;
    return (
      roomAwaited(node, circumstances) + (isLost ? `, since attempt ${claim.attempt} was lost with its process` : "")
    );
  }
  const isHeldUp = isDue(claim, circumstances.nowMs) && (claim.for === "retry" || circumstances.turn !== undefined);
  return isHeldUp ? roomAwaited(node, circumstances) : timeAwaited(claim, circumstances.nowMs);
}
