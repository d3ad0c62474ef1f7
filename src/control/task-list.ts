// Lists running and waiting tasks, with what each waits for.
import type { RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { QueuedTask } from "../model/statuses.js";
import { isServed } from "../records/holders.js";
import { poolLimits, queuedTasks, servingSlots, type TaskInRun } from "./capacity.js";
import type { Control } from "./control.js";
import { Turns } from "./turns.js";
import { awaited, type Circumstances } from "./waits.js";

/** A task as `queues POOL` prints it in JSON. */
export interface ListedTask extends QueuedTask {
  readonly waits_for?: string;
  /** If the task's run waits for a run slot: up to five of the runs that hold one. */
  readonly behind?: readonly RunName[] | undefined;
}

export interface TaskChoice {
  readonly pool?: string | undefined;
  /** `waiting` selects both `pending` and `scheduled`. */
  readonly state?: "running" | "waiting" | undefined;
  /** How many tasks to skip. */
  readonly cursor?: number;
  readonly limit: number;
}

async function explained(control: Control, found: readonly TaskInRun[]): Promise<ListedTask[]> {
  const { records, world } = control;
  const shared = { nowMs: world.clock.now(), serving: await servingSlots(control), limits: await poolLimits(control) };
  const turns = new Turns(control);
  const byRun = new Map<RunView, Circumstances>();
  for (const view of new Set(found.flatMap(({ task, view }) => (task.state === "running" ? [] : view)))) {
    const served = await isServed(records, world, view.ref, view.run);
    byRun.set(view, { ...shared, served, turn: served ? await turns.of(view) : undefined });
  }
  return found.map(({ task, view, node }) => {
    const circumstances = byRun.get(view);
    if (!circumstances || task.state === "running") return task;
    const claim = task.member === undefined ? view.openClaimOf(node) : view.claimOf(node, task.member)?.value;
    const waits_for = awaited(node, claim, circumstances);
    const isTurn = waits_for.startsWith(awaited(node, undefined, circumstances));
    return { ...task, waits_for, behind: isTurn ? circumstances.turn?.behind : undefined };
  });
}

/** Returns a page of tasks: running, then pending, then scheduled. `more` counts the tasks after the page. */
export async function listTasks(
  control: Control,
  { pool, state, cursor = 0, limit }: TaskChoice,
): Promise<{ items: ListedTask[]; more: number }> {
  const byState: Record<QueuedTask["state"], TaskInRun[]> = { running: [], pending: [], scheduled: [] };
  let total = 0;
  for await (const found of queuedTasks(control)) {
    const { task } = found;
    if (task.pool !== (pool ?? task.pool) || (state && (state === "running") !== (task.state === "running"))) continue;
    total++;
    if (byState[task.state].length < cursor + limit) byState[task.state].push(found);
  }
  const shown = Object.values(byState)
    .flat()
    .slice(cursor, cursor + limit);
  return { items: await explained(control, shown), more: Math.max(0, total - cursor - limit) };
}
