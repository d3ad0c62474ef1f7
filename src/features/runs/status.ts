// Builds the status of a run and its nodes, as `freshet status` shows it.

import { asWritten, type Node, shownNode, shownPools } from "../../core/graph/graph.js";
import { PoolRules } from "../../core/pools/rules.js";
import type { NodeRecord, RunName, RunRecord, TaskState } from "../../core/records/records.js";
import { severityOf } from "../../core/runs/check-warnings.js";
import { taskId } from "../../core/runs/ids.js";
import { blockingUpstreams } from "../../core/runs/reruns.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { NodeState, NodeStatus, RunStatus, RunSummary } from "../../core/statuses.js";
import { workingHeartbeat } from "../../engine/coordination/heartbeat.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { NotFoundError } from "../../util/errors.js";
import { plural, someOf } from "../../util/text.js";
import { formatOptionalTime, formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { servingSlots } from "../pools/pools.js";
import { noSuchRunMessage, readRun } from "./find.js";
import { shownLastGood } from "./last-good.js";
import { describeWait, QueuePositions, type WaitContext } from "./waits.js";

export function runSummaryOf({ graph, partition }: RunName, run: RunRecord): RunSummary {
  return {
    graph,
    partition,
    state: run.state,
    ended_as: run.ended_as,
    partial: run.only !== undefined,
    requested_at: formatTime(run.requested_at_ms),
    settled_at: formatOptionalTime(run.settled_at_ms),
    definition: run.definition,
    vars: run.vars,
  };
}

export function durationOf({ started_at_ms, terminated_at_ms }: NodeRecord): number | undefined {
  return started_at_ms === undefined ? undefined : Math.max(0, terminated_at_ms - started_at_ms);
}

interface Observer extends WaitContext {
  readonly running: ReadonlySet<Node>;
}

type Activity = Pick<NodeStatus, "instance" | "waits_for" | "members" | "duration_ms" | "error" | "batch">;

function activityOf(node: Node, taskState: TaskState | undefined, observer: Observer): Activity {
  const { view, nowMs } = observer;
  const isRunning = observer.running.has(node);
  const members = taskState?.mapping && {
    ended: view.membersOf(node).countDone(taskState),
    total: taskState.mapping.members,
  };
  const duration_ms = isRunning && taskState?.started_at_ms ? nowMs - taskState.started_at_ms : undefined;
  if (taskState ? taskState.cancels < view.run.cancels : view.run.state === "cancelled")
    return { instance: taskState && "cancelling", members, duration_ms };
  if (isRunning && !taskState) return { instance: "pending", waits_for: "its earlier attempt to end" };
  const batch = taskState?.state === "running" ? taskState.batch : undefined;
  if (isRunning) return { instance: "running", members, duration_ms, batch };
  const waits_for = describeWait(node, taskState, observer);
  if (taskState?.state === "waiting")
    return { instance: "scheduled", waits_for, error: taskState.for === "retry" ? taskState.reason : undefined };
  const openMembers = taskState?.mapping && observer.served ? view.membersOf(node).open() : [];
  const retrying = openMembers.filter(({ value }) => value.state === "waiting");
  if (retrying.length > 0)
    return { instance: "scheduled", members, waits_for: `${plural(retrying.length, "member")} to try again` };
  return { instance: "pending", members, waits_for };
}

function nodeStatus(node: Node, observer: Observer): NodeStatus {
  const { view } = observer;
  const state = view.stateOf(node);
  const record = view.currentRecordOf(node);
  const identity = {
    ...shownNode(node),
    ...shownPools(node),
    state,
    checks: node.check?.asset,
    severity: severityOf(node, record),
  };
  if (record) {
    const taskState = view.taskStateOf(node)?.value;
    const total = record.members;
    const ended =
      record.status !== "succeeded" && taskState?.mapping ? view.membersOf(node).countDone(taskState) : total;
    return {
      ...identity,
      members: total === undefined ? undefined : { ended: ended ?? total, total },
      task_id: record.run_id,
      batch: record.batch && { first: record.batch.first, last: record.batch.last, size: record.batch.size },
      attempts: record.attempts,
      terminated_at: formatTime(record.terminated_at_ms),
      duration_ms: durationOf(record),
      error: record.error,
      marked: record.marked,
      reused: record.reused,
      skip_reason: record.skip_reason,
    };
  }
  if (state === "ready") {
    const taskState = view.openTaskStateOf(node);
    const task_id = taskId(
      view.ref.graph,
      view.ref.partition,
      asWritten(view.graph, node).name,
      view.rerunCountOf(node),
    );
    return { ...identity, task_id, attempts: taskState?.attempt, ...activityOf(node, taskState, observer) };
  }
  const blockers = state === "waiting" || state === "blocked" ? blockingUpstreams(view, node) : [];
  const label = (upstream: Node): string =>
    state === "waiting" ? upstream.name : `${upstream.name} (${view.stateOf(upstream)})`;
  // A superseded result is shown until it is replaced.
  const old = view.recordOf(node);
  return {
    ...identity,
    task_id: old?.run_id,
    terminated_at: old && formatTime(old.terminated_at_ms),
    waits_for: blockers.length > 0 ? someOf(blockers.map(label)) : undefined,
  };
}

const workersOf = (view: RunView, node: Node): string[] =>
  [...(view.running.get(node) ?? [])].flatMap((member) => {
    const taskState = view.taskStateOf(node, member)?.value;
    return taskState?.state === "running" ? taskState.worker : [];
  });

/** Returns the workers that are running one of the run's tasks and whose heartbeat `find` returns. */
export async function liveWorkers(
  { records, platform }: AppContext,
  view: RunView,
  find = workingHeartbeat,
): Promise<Set<string>> {
  const workers = new Set([...view.running.keys()].flatMap((node) => workersOf(view, node)));
  for (const worker of [...workers]) if (!(await find(records, platform, worker))) workers.delete(worker);
  return workers;
}

const isMade = (state: NodeState): boolean => state === "succeeded" || state === "skipped";

export async function runStatus(app: AppContext, view: RunView): Promise<RunStatus> {
  const { records, platform } = app;
  const served = await isServed(records, platform, view.ref, view.run);
  const observer = {
    view,
    nowMs: platform.clock.now(),
    served,
    running: await runningNodes(app, view),
    serving: served && view.totals.ready > 0 ? await servingSlots(app) : [],
    rules: served && view.totals.ready > 0 ? await readPoolRules(records) : new PoolRules(),
    queued: served ? await new QueuePositions(app).of(view) : undefined,
  };
  const nodes = view.graph.nodes.map((node) => nodeStatus(node, observer));
  const unmade = view.graph.nodes.filter((node) => view.recordOf(node) && !isMade(view.stateOf(node)));
  await mapConcurrently(unmade, async (node) => {
    const last_good = await shownLastGood(records, view.recordOf(node));
    nodes[node.index] = { ...(nodes[node.index] as NodeStatus), last_good };
  });
  return {
    ...runSummaryOf(view.ref, view.run),
    served: view.run.state === "active" ? served : undefined,
    item: view.run.item,
    nodes,
  };
}

/** Returns a run's status. An expired run has no nodes. @throws NotFoundError if there is no such run. */
export async function statusOf(app: AppContext, name: RunName): Promise<RunStatus> {
  const view = await readRun(app, name);
  if (view) return runStatus(app, view);
  const run = await app.records.getRun(name);
  if (!run) throw new NotFoundError(await noSuchRunMessage(app, name));
  return { ...runSummaryOf(name, run), served: undefined, nodes: [] };
}

/** Returns the nodes that a live worker is running. A dead worker's task stays `running` until another takes it. */
export async function runningNodes(app: AppContext, view: RunView): Promise<Set<Node>> {
  const alive = await liveWorkers(app, view);
  return new Set([...view.running.keys()].filter((node) => workersOf(view, node).some((worker) => alive.has(worker))));
}
