// Describes what a submitted task waits for while it is not running, for `status`, `why`, `queues` and the web UI.

import type { Node } from "../../core/graph/graph.js";
import { describeRates, type PoolRules, termsInRun } from "../../core/pools/rules.js";
import { type RunName, type Slots, slotsIn, type TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { backfillOf } from "../../core/runs/backfill.js";
import type { RunView } from "../../core/runs/run-view.js";
import { openRuns } from "../../storage/records/open-runs.js";
import { memoize } from "../../util/collections/memoize.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { activeRuns, readRun } from "./find.js";

export interface WaitContext {
  readonly view: RunView;
  readonly nowMs: number;
  /** True if a process is executing the run. */
  readonly served: boolean;
  readonly serving: readonly Slots[];
  readonly rules: PoolRules;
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
    ? `${taskState.reason} (next check ${at})`
    : `attempt ${taskState.attempt + 1} at ${at}`;
}

function describeSlotWait(node: Node, { view, served, serving, rules, queued }: WaitContext): string {
  if (!served) return "the run to be resumed";
  if (queued) return `its run's turn (${queued.limit})`;
  if (serving.every((slots) => slotsIn(slots, node.pool) === 0)) return describeWorkerWait(node);
  const slots = node.pools.map((pool) => {
    const { limit, rates } = termsInRun(rules, view, pool);
    const terms = [limit && `whose store-wide limit is ${limit}`, rates[0] && `whose rate is ${describeRates(rates)}`];
    return [`a slot in the pool ${pool}`, terms.filter(Boolean).join(" and ")].filter(Boolean).join(", ");
  });
  return slots.join(", and ") + (node.batch ? ", or for neighbouring partitions to fill its batch" : "");
}

/** Describes what a task waits for while no live worker runs it. A due sensor still says what it polls for. */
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

export interface QueuePosition {
  /** The limit that has been reached, in words. */
  readonly limit: string;
  /** Some of the runs that it waits behind. */
  readonly behind: readonly RunName[];
}

const behindNamed = 5;

/**
 * Finds out whether a run is queued under `max_active_runs` or its backfill's `--max-active`. It caches what runs have
 * in common, so create a new one for each report.
 */
export class QueuePositions {
  private readonly permitted = memoize((graph: string) => this.permittedOf(graph));
  private readonly working = memoize((graph: string) => memoize((backfill: string) => this.workingOf(graph, backfill)));

  constructor(private readonly app: AppContext) {}

  async of({ ref, run, graph, running, totals }: RunView): Promise<QueuePosition | undefined> {
    if (run.state !== "active" || running.size > 0 || totals.ready === 0) return undefined;
    const published = await this.app.records.getGraph(ref.graph);
    const most = published ? published.max_active_runs : graph.maxActiveRuns;
    if (most) {
      const { ids, named } = await this.permitted(ref.graph);
      if (!ids.has(run.id) && ids.size >= most) return { limit: `max_active_runs is ${most}`, behind: named };
    }
    const { id, max_active } = backfillOf(run) ?? {};
    if (id === undefined || !max_active) return undefined;
    const working = await this.working(ref.graph)(id);
    if (working.length < max_active) return undefined;
    return { limit: `its backfill runs at most ${max_active} at a time`, behind: working.slice(0, behindNamed) };
  }

  private async permittedOf(graph: string): Promise<{ ids: Set<string>; named: RunName[] }> {
    const { records } = this.app;
    const ids = new Set(Object.values((await records.permits.read(storeKeys.permits(graph)))?.held ?? {}).flat());
    const named: RunName[] = [];
    for (const name of await openRuns(records, graph)) {
      if (named.length >= Math.min(ids.size, behindNamed)) break;
      if (ids.has((await records.getRun(name))?.id ?? "")) named.push(name);
    }
    return { ids, named };
  }

  /** Returns a backfill's runs that have a running task. Only their scheduler knows exactly whose turn it is. */
  private async workingOf(graph: string, backfill: string): Promise<RunName[]> {
    const working: RunName[] = [];
    for (const { partition, run } of await activeRuns(this.app, graph)) {
      const view = backfillOf(run)?.id === backfill ? await readRun(this.app, { graph, partition }) : undefined;
      if (view && view.running.size > 0) working.push({ graph, partition });
    }
    return working;
  }
}
