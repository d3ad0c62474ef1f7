// Reports the live processes and each pool's tasks, and sets the pools' store-wide limits.

import type { Node } from "../../core/graph/graph.js";
import { asWritten, shownPools } from "../../core/graph/graph.js";
import { describeRates, type PoolTerms, termsInRun } from "../../core/pools/rules.js";
import { type HeartbeatRecord, type Slots, slotsIn, type TaskState } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { taskId } from "../../core/runs/ids.js";
import type { RunView } from "../../core/runs/run-view.js";
import { isMemberDone } from "../../core/runs/task-state.js";
import type { PoolStatus, QueuedTask, WorkerStatus } from "../../core/statuses.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { activeRuns, readRun } from "../runs/find.js";
import { type Receipt, recordRequest } from "../runs/operation.js";

/** Sets a pool's limit, or removes it if `limit` is undefined. Tasks that are already running are not stopped. */
export async function setPoolLimit(app: AppContext, pool: string, limit: number | undefined): Promise<Receipt> {
  const { pools } = app.records;
  if (limit === undefined) await pools.delete(storeKeys.pool(pool));
  else await pools.put(storeKeys.pool(pool), { pool, limit });
  return recordRequest(app, { kind: "limit", pool, limit }, { kind: "applied" });
}

/** Returns the heartbeats of live processes by id, oldest first. */
export async function liveHeartbeats({ records, platform }: AppContext): Promise<Map<string, HeartbeatRecord>> {
  const entries = await records.heartbeats.list({ pattern: keyPatterns.heartbeats });
  entries.sort((a, b) => a.value.started_at_ms - b.value.started_at_ms);
  const live = entries.filter(({ value }) => ["alive", "unknown"].includes(platform.probe(value)));
  return new Map(live.map(({ key, value }) => [lastKeyPart(key), value]));
}

/** Yields a node's unfinished tasks. The members that have not started are one entry, with their `count`. */
function* tasksOf(view: RunView, node: Node, live: ReadonlyMap<string, unknown>): Generator<QueuedTask> {
  const { graph, partition } = view.ref;
  const task_id = taskId(graph, partition, asWritten(view.graph, node).name, view.rerunCountOf(node));
  const task = (taskState: TaskState | undefined, member?: number, count = 1): QueuedTask => {
    const identity = {
      ...shownPools(node),
      graph,
      partition,
      node: node.name,
      member,
      task_id,
      count,
      attempts: taskState?.attempt ?? 0,
    };
    if (taskState?.state === "waiting")
      return {
        ...identity,
        state: "scheduled",
        until: taskState.for === "source" ? undefined : formatTime(taskState.until_ms),
      };
    if (taskState?.state !== "running" || !live.has(taskState.worker)) return { ...identity, state: "pending" };
    const { worker, batch } = taskState;
    return { ...identity, state: "running", worker, batch, since: formatTime(taskState.started_at_ms ?? 0) };
  };
  const parent = view.openTaskStateOf(node);
  if (!parent?.mapping) return yield task(parent);
  let unstarted = parent.mapping.members;
  for (const { member, value } of view.membersOf(node).all()) {
    const isSettled = isMemberDone(value, parent);
    if (member >= parent.mapping.members || (!isSettled && value.rerun !== parent.rerun)) continue;
    unstarted--;
    if (!isSettled) yield task(value, member);
  }
  if (unstarted > 0) yield task(undefined, undefined, unstarted);
}

export interface TaskInRun {
  readonly task: QueuedTask;
  readonly view: RunView;
  readonly node: Node;
}

/** Yields every task of an active run that has been submitted and has not finished. */
export async function* queuedTasks(app: AppContext): AsyncGenerator<TaskInRun> {
  const live = await liveHeartbeats(app);
  const batches = new Set<string>();
  // A running batch has one slot, and so counts as one task.
  const isListed = ({ graph, node, worker, batch }: QueuedTask): boolean =>
    !batch || batches.size < batches.add(JSON.stringify([graph, node, worker, batch])).size;
  for (const name of await activeRuns(app)) {
    const view = await readRun(app, name);
    for (const node of view?.graph.nodes ?? [])
      if (view?.stateOf(node) === "ready")
        for (const task of tasksOf(view, node, live)) if (isListed(task)) yield { task, view, node };
  }
}

async function leaderId({ records }: AppContext): Promise<string | undefined> {
  return (await records.leases.get(storeKeys.daemonLease))?.value.holder;
}

export async function workerStatuses(app: AppContext): Promise<WorkerStatus[]> {
  const leader = await leaderId(app);
  const running = new Map<string | undefined, number>();
  for await (const { task } of queuedTasks(app)) running.set(task.worker, (running.get(task.worker) ?? 0) + 1);
  return Array.from(
    await liveHeartbeats(app),
    ([id, { role = "run", host, process, slots, draining, started_at_ms }]) => ({
      id,
      role,
      state: draining
        ? "draining"
        : role !== "daemon" && role !== "dev"
          ? "working"
          : id === leader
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
export async function servingSlots(app: AppContext): Promise<Slots[]> {
  const leader = await leaderId(app);
  return [...(await liveHeartbeats(app))].flatMap(([id, { role = "run", fleet, slots, draining }]) =>
    slots && !draining && (role === "run" || fleet || id === leader) ? slots : [],
  );
}

/** Returns each pool that has tasks, a limit, a rate or its own slots, or that a published graph uses. */
export async function poolStatuses(app: AppContext): Promise<PoolStatus[]> {
  const { graphs, definitions } = app.records;
  const [rules, serving] = [await readPoolRules(app.records), await servingSlots(app)];
  const counts = new Map<string, Record<QueuedTask["state"], number>>();
  const countsOf = (pool: string) => getOrCreate(counts, pool, () => ({ pending: 0, scheduled: 0, running: 0 }));
  for (const pool of [...rules.pools, ...serving.flatMap((slots) => Object.keys(slots.pools))]) countsOf(pool);
  for (const { value } of await graphs.list({ pattern: keyPatterns.graphs })) {
    const graph = await definitions.get(value.definition).catch(ignoreUnreadable);
    for (const pool of new Set(graph?.nodes.flatMap((node) => node.pools))) countsOf(pool);
  }
  const ofRuns = new Map<string, PoolTerms>();
  for await (const { task, view, node } of queuedTasks(app)) {
    for (const pool of node.pools) countsOf(pool)[task.state] += task.count;
    for (const { pool } of view.graph.pools ?? []) {
      countsOf(pool);
      ofRuns.set(pool, termsInRun(rules, view, pool));
    }
  }
  const statuses = Array.from(counts, ([pool, tasks]) => {
    const { limit, declaredLimit, rates } = ofRuns.get(pool) ?? rules.termsOf(pool);
    const slots = serving.reduce((sum, each) => sum + slotsIn(each, pool, declaredLimit), 0);
    return { pool, ...tasks, slots, limit, rate: describeRates(rates) };
  });
  return statuses.sort((a, b) => (a.pool < b.pool ? -1 : 1));
}
