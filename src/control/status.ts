// Builds the status of a run and its nodes, as `freshet status` shows it.

import { formatTime } from "../model/duration.js";
import { NotFoundError } from "../model/errors.js";
import { hasParts, type Node, shownLabels } from "../model/graph.js";
import { taskId } from "../model/ids.js";
import { keys } from "../model/keys.js";
import type { Claim, NodeRecord, RunName, RunRecord } from "../model/records.js";
import { obstaclesOf } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import type { NodeStatus, RunStatus, RunSummary } from "../model/statuses.js";
import { plural, someOf } from "../model/text.js";
import { severityOf } from "../model/warnings.js";
import { isServed } from "../records/holders.js";
import { livePulse } from "../records/pulse.js";
import { poolLimits, servingSlots } from "./capacity.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { Turns } from "./turns.js";
import { awaited, type Circumstances } from "./waits.js";

export function summaryOf({ graph, partition }: RunName, run: RunRecord): RunSummary {
  return {
    graph,
    partition,
    state: run.state,
    ended_as: run.ended_as,
    partial: run.only !== undefined,
    requested_at: formatTime(run.requested_at_ms),
    settled_at: run.settled_at_ms === undefined ? undefined : formatTime(run.settled_at_ms),
    definition: run.definition,
    vars: run.vars,
  };
}

export function durationOf({ started_at_ms, terminated_at_ms }: NodeRecord): number | undefined {
  return started_at_ms === undefined ? undefined : Math.max(0, terminated_at_ms - started_at_ms);
}

interface Observer extends Circumstances {
  readonly view: RunView;
  readonly living: ReadonlySet<string>;
}

type Activity = Pick<NodeStatus, "instance" | "waits_for" | "members" | "duration_ms" | "error">;

function activityOf(node: Node, claim: Claim | undefined, observer: Observer): Activity {
  const { view, nowMs, living } = observer;
  const isHeld = (held: Claim | undefined): boolean => held?.state === "running" && living.has(held.worker);
  const running = [...(view.running.get(node) ?? [])].filter((member) => isHeld(view.claimOf(node, member)?.value));
  const members = claim?.mapping && { ended: view.membersOf(node).countSettled(claim), total: claim.mapping.members };
  const duration_ms = running.length > 0 && claim?.started_at_ms ? nowMs - claim.started_at_ms : undefined;
  if (claim ? claim.cancels < view.run.cancels : view.run.state === "cancelled") {
    return { instance: claim && "cancelling", members, duration_ms };
  }
  if (running.length > 0 && !claim) return { instance: "pending", waits_for: "its earlier attempt to end" };
  if (running.length > 0) return { instance: "running", members, duration_ms };
  const waits_for = awaited(node, claim, observer);
  if (claim?.state === "waiting")
    return { instance: "scheduled", waits_for, error: claim.for === "retry" ? claim.reason : undefined };
  const retrying =
    claim?.mapping && observer.served
      ? view
          .membersOf(node)
          .open()
          .filter(({ value }) => value.state === "waiting")
      : [];
  if (retrying.length > 0)
    return { instance: "scheduled", members, waits_for: `${plural(retrying.length, "member")} to try again` };
  return { instance: "pending", members, waits_for };
}

function nodeStatus(node: Node, observer: Observer): NodeStatus {
  const { view } = observer;
  const state = view.stateOf(node);
  const identity = {
    node: node.name,
    asset: node.asset,
    assets: hasParts(node) ? node.assets : undefined,
    ...shownLabels(node),
    once: node.once || undefined,
    pool: node.pool,
    state,
    checks: node.check?.asset,
    severity: severityOf(node, view.currentRecordOf(node)),
  };
  const record = view.currentRecordOf(node);
  if (record) {
    const claim = view.claimOf(node)?.value;
    const total = record.members;
    const ended = record.status !== "succeeded" && claim?.mapping ? view.membersOf(node).countSettled(claim) : total;
    return {
      ...identity,
      members: total === undefined ? undefined : { ended: ended ?? total, total },
      task_id: record.run_id,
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
    const claim = view.openClaimOf(node);
    const task_id = taskId(view.ref.graph, view.ref.partition, node.name, view.countOf(node));
    return { ...identity, task_id, attempts: claim?.attempt, ...activityOf(node, claim, observer) };
  }
  const obstacles = state === "waiting" || state === "blocked" ? obstaclesOf(view, node) : [];
  const label = (upstream: Node): string =>
    state === "waiting" ? upstream.name : `${upstream.name} (${view.stateOf(upstream)})`;
  // A superseded result is shown until it is replaced.
  const old = view.recordOf(node);
  return {
    ...identity,
    task_id: old?.run_id,
    terminated_at: old && formatTime(old.terminated_at_ms),
    waits_for: obstacles.length > 0 ? someOf(obstacles.map(label)) : undefined,
  };
}

/** Returns the workers that hold one of the run's tasks and still have a heartbeat. */
export async function livingWorkers({ records, world }: Control, view: RunView): Promise<Set<string>> {
  const workers = new Set<string>();
  for (const [node, attempts] of view.running) {
    for (const member of attempts) {
      const claim = view.claimOf(node, member)?.value;
      if (claim?.state === "running") workers.add(claim.worker);
    }
  }
  for (const worker of [...workers]) if (!(await livePulse(records, world, worker))) workers.delete(worker);
  return workers;
}

export async function runStatus(control: Control, view: RunView): Promise<RunStatus> {
  const { records, world } = control;
  const served = await isServed(records, world, view.ref, view.run);
  const observer = {
    view,
    nowMs: world.clock.now(),
    served,
    living: await livingWorkers(control, view),
    serving: served && view.totals.ready > 0 ? await servingSlots(control) : [],
    limits: await poolLimits(control),
    turn: served ? await new Turns(control).of(view) : undefined,
  };
  return {
    ...summaryOf(view.ref, view.run),
    served: view.run.state === "active" ? served : undefined,
    nodes: view.graph.nodes.map((node) => nodeStatus(node, observer)),
  };
}

/** Returns a run's status. An expired run has no nodes. @throws NotFoundError if there is no such run. */
export async function statusOf(control: Control, name: RunName): Promise<RunStatus> {
  const view = await readRun(control, name);
  if (view) return runStatus(control, view);
  const run = await control.records.runs.get(keys.run(name));
  if (!run) throw new NotFoundError(await noSuchRun(control, name));
  return { ...summaryOf(name, run.value), served: undefined, nodes: [] };
}
