// Lists running and waiting tasks, with what each waits for.
import type { RunName } from "../../core/records/records.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { QueuedTask } from "../../core/statuses.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import type { AppContext } from "../context.js";
import { describeWait, QueuePositions, type WaitContext } from "../runs/waits.js";
import { queuedTasks, servingSlots, type TaskInRun } from "./pools.js";

/** A task as `queues POOL` prints it in JSON. */
export interface ListedTask extends QueuedTask {
  readonly waits_for?: string;
  /** If the task's run waits for its turn: up to five of the runs ahead of it. */
  readonly behind?: readonly RunName[];
}

interface TaskFilter {
  readonly pool?: string;
  /** `waiting` selects both `pending` and `scheduled`. */
  readonly state?: "running" | "waiting";
  /** How many tasks to skip. */
  readonly cursor?: number;
  readonly limit: number;
}

async function withWaitReasons(app: AppContext, found: readonly TaskInRun[]): Promise<ListedTask[]> {
  const { records, platform } = app;
  const shared = { nowMs: platform.clock.now(), serving: await servingSlots(app), rules: await readPoolRules(records) };
  const positions = new QueuePositions(app);
  const byRun = new Map<RunView, WaitContext>();
  for (const view of new Set(found.flatMap(({ task, view }) => (task.state === "running" ? [] : view)))) {
    const served = await isServed(records, platform, view.ref, view.run);
    byRun.set(view, { ...shared, view, served, queued: served ? await positions.of(view) : undefined });
  }
  return found.map(({ task, view, node }) => {
    const context = byRun.get(view);
    if (!context || task.state === "running") return task;
    const taskState =
      task.member === undefined ? view.openTaskStateOf(node) : view.taskStateOf(node, task.member)?.value;
    const waits_for = describeWait(node, taskState, context);
    const waitsForCapacity = waits_for.startsWith(describeWait(node, undefined, context));
    return { ...task, waits_for, behind: waitsForCapacity ? context.queued?.behind : undefined };
  });
}

/** Returns a page of tasks: running, then pending, then scheduled. `more` counts the tasks after the page. */
export async function listTasks(
  app: AppContext,
  { pool, state, cursor = 0, limit }: TaskFilter,
): Promise<{ items: ListedTask[]; more: number }> {
  const byState: Record<QueuedTask["state"], TaskInRun[]> = { running: [], pending: [], scheduled: [] };
  let total = 0;
  for await (const found of queuedTasks(app)) {
    const { task, node } = found;
    if (!node.pools.includes(pool ?? node.pool) || (state && (state === "running") !== (task.state === "running")))
      continue;
    total++;
    if (byState[task.state].length < cursor + limit) byState[task.state].push(found);
  }
  const shown = Object.values(byState)
    .flat()
    .slice(cursor, cursor + limit);
  return { items: await withWaitReasons(app, shown), more: Math.max(0, total - cursor - limit) };
}
