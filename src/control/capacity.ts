// Reports the live processes and each pool's tasks, and sets the pools' store-wide limits.

import { settlesMember } from "../model/claims.js";
import { formatTime } from "../model/duration.js";
import type { Node } from "../model/graph.js";
import { taskId } from "../model/ids.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { type Claim, type PulseRecord, type Slots, slotsIn } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { PoolStatus, QueuedTask, WorkerStatus } from "../model/statuses.js";
import { unlessUnreadable } from "../records/definitions.js";
import type { Control } from "./control.js";
import { activeRuns, readRun } from "./find.js";
import { leaveReceipt, type Receipt } from "./verb.js";

/** Sets a pool's limit, or removes it if `limit` is undefined. Tasks that are already running are not stopped. */
export async function setPoolLimit(control: Control, pool: string, limit: number | undefined): Promise<Receipt> {
  const { pools } = control.records;
  if (limit === undefined) await pools.delete(keys.pool(pool));
  else await pools.put(keys.pool(pool), { pool, limit });
  return leaveReceipt(control, { kind: "limit", pool, limit }, { kind: "applied" });
}

export async function poolLimits({ records }: Control): Promise<Map<string, number>> {
  const entries = await records.pools.list({ pattern: patterns.pools });
  return new Map(entries.map(({ value }) => [value.pool, value.limit]));
}

/** Returns the heartbeats of live processes by id, oldest first. */
export async function livingPulses({ records, world }: Control): Promise<Map<string, PulseRecord>> {
  const entries = await records.pulses.list({ pattern: patterns.pulses });
  entries.sort((a, b) => a.value.started_at_ms - b.value.started_at_ms);
  const living = entries.filter(({ value }) => ["alive", "unknown"].includes(world.probe(value)));
  return new Map(living.map(({ key, value }) => [lastName(key), value]));
}

/** Yields a node's unfinished tasks. The members that have not started are one entry, with their `count`. */
function* tasksOf(view: RunView, node: Node, living: ReadonlyMap<string, unknown>): Generator<QueuedTask> {
  const { graph, partition } = view.ref;
  const task_id = taskId(graph, partition, node.name, view.countOf(node));
  const task = (claim: Claim | undefined, member?: number, count = 1): QueuedTask => {
    const identity = {
      pool: node.pool,
      graph,
      partition,
      node: node.name,
      member,
      task_id,
      count,
      attempts: claim?.attempt ?? 0,
    };
    if (claim?.state === "waiting")
      return {
        ...identity,
        state: "scheduled",
        until: claim.for === "source" ? undefined : formatTime(claim.until_ms),
      };
    if (claim?.state !== "running" || !living.has(claim.worker)) return { ...identity, state: "pending" };
    return { ...identity, state: "running", worker: claim.worker, since: formatTime(claim.started_at_ms ?? 0) };
  };
  const parent = view.openClaimOf(node);
  if (!parent?.mapping) return yield task(parent);
  let unbegun = parent.mapping.members;
  for (const { member, value } of view.membersOf(node).all()) {
    const isSettled = settlesMember(value, parent);
    if (member >= parent.mapping.members || (!isSettled && value.rerun !== parent.rerun)) continue;
    unbegun--;
    if (!isSettled) yield task(value, member);
  }
  if (unbegun > 0) yield task(undefined, undefined, unbegun);
}

export interface TaskInRun {
  readonly task: QueuedTask;
  readonly view: RunView;
  readonly node: Node;
}

/** Yields every task of an active run that has been submitted and has not finished. */
export async function* queuedTasks(control: Control): AsyncGenerator<TaskInRun> {
  const living = await livingPulses(control);
  for (const name of await activeRuns(control)) {
    const view = await readRun(control, name);
    for (const node of view?.graph.nodes ?? [])
      if (view?.stateOf(node) === "ready") for (const task of tasksOf(view, node, living)) yield { task, view, node };
  }
}

async function schedulingId({ records }: Control): Promise<string | undefined> {
  return (await records.leases.get(keys.daemonLease))?.value.holder;
}

export async function workerStatuses(control: Control): Promise<WorkerStatus[]> {
  const scheduling = await schedulingId(control);
  const running = new Map<string | undefined, number>();
  for await (const { task } of queuedTasks(control)) running.set(task.worker, (running.get(task.worker) ?? 0) + 1);
  return Array.from(
    await livingPulses(control),
    ([id, { role = "run", host, process, slots, draining, started_at_ms }]) => ({
      id,
      role,
      state: draining
        ? "draining"
        : role !== "daemon" && role !== "dev"
          ? "working"
          : id === scheduling
            ? "scheduling"
            : "standby",
      host,
      pid: process.pid,
      concurrency: slots?.each,
      pools: slots?.pools,
      running: running.get(id) ?? 0,
      started_at: formatTime(started_at_ms),
    }),
  );
}

/** Returns the slots of each process that takes tasks. Outside a fleet, a standby daemon takes none. */
export async function servingSlots(control: Control): Promise<Slots[]> {
  const scheduling = await schedulingId(control);
  return [...(await livingPulses(control))].flatMap(([id, { role = "run", fleet, slots, draining }]) =>
    slots && !draining && (role === "run" || fleet || id === scheduling) ? slots : [],
  );
}

/** Returns each pool that has tasks, a limit or its own slots, or that a published graph uses. */
export async function poolStatuses(control: Control): Promise<PoolStatus[]> {
  const { graphs, definitions } = control.records;
  const [limits, serving] = [await poolLimits(control), await servingSlots(control)];
  const pools = new Map<string, PoolStatus>();
  const statusOf = (pool: string): PoolStatus => {
    const slots = serving.reduce((sum, each) => sum + slotsIn(each, pool), 0);
    const status = pools.get(pool) ?? { pool, pending: 0, scheduled: 0, running: 0, slots, limit: limits.get(pool) };
    pools.set(pool, status);
    return status;
  };
  for (const pool of [...limits.keys(), ...serving.flatMap((slots) => Object.keys(slots.pools))]) statusOf(pool);
  for (const { value } of await graphs.list({ pattern: patterns.graphs })) {
    const graph = await definitions.get(value.definition).catch(unlessUnreadable);
    for (const pool of new Set(graph?.nodes.map((node) => node.pool))) statusOf(pool);
  }
  for await (const { task } of queuedTasks(control)) statusOf(task.pool)[task.state] += task.count;
  return [...pools.values()].sort((a, b) => (a.pool < b.pool ? -1 : 1));
}
