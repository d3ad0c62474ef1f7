// A run in more detail than `status` prints: its nodes' structure, times, members and attempts.

import type { Node } from "../../core/graph/graph.js";
import { checkVars, type Vars } from "../../core/graph/vars.js";
import type { RunName } from "../../core/records/records.js";
import type { RunView } from "../../core/runs/run-view.js";
import { isMemberDone } from "../../core/runs/task-state.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { withoutFinishedHandlers } from "../../core/staleness/finished-handlers.js";
import type { StaleCause } from "../../core/staleness/staleness.js";
import type { NodeStatus, RunStatus } from "../../core/statuses.js";
import { envNamedIn } from "../../core/templates/parse.js";
import { getValue } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { fullTaskState } from "../../storage/records/trimmed-records.js";
import { shorten } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { type Approval, approvalOf } from "../approvals/gates.js";
import type { AppContext } from "../context.js";
import { type NodeOutline, outlineOf } from "../graphs/outline.js";
import { currentStored } from "../staleness/current-definition.js";
import { type Plan, Planner } from "../staleness/planner.js";
import { criticalPath } from "./critical-path.js";
import { readRun } from "./find.js";
import { runStatus, statusOf } from "./status.js";

export interface NodeDetail extends NodeStatus, NodeOutline {
  /** When the first attempt started. `started_at_ms` is for the last attempt. */
  readonly first_started_at_ms: number | undefined;
  readonly started_at_ms: number | undefined;
  readonly terminated_at_ms: number | undefined;
  /** The last 20 attempts that failed and were retried. */
  readonly retried: readonly { readonly started_at_ms: number; readonly terminated_at_ms: number }[] | undefined;
  /** Why the node's result is stale. */
  readonly stale: string | undefined;
  /** The result is stale because the node's own code changed, so it can be accepted. */
  readonly acceptable: true | undefined;
  readonly approval: Approval | undefined;
}

export interface RunDetail extends RunStatus {
  readonly nodes: readonly NodeDetail[];
  /** The variables that were given a value, and so do not follow their defaults. */
  readonly given_vars?: readonly string[];
  readonly critical_path: readonly string[];
  /** The graph's published definition, which may differ from the run's. */
  readonly published: string | undefined;
  /** For a finished run: how many nodes `--stale` would run. */
  readonly behind?: number;
}

export const memberStates = ["succeeded", "failed", "cancelled", "pending", "scheduled", "running"] as const;

export interface MemberStatus {
  readonly member: number;
  /** Until the member ends, this has the values of a node's `instance`. */
  readonly state: (typeof memberStates)[number];
  readonly attempts: number;
  readonly terminated_at: string | undefined;
  readonly duration_ms: number | undefined;
  readonly error: string | undefined;
}

const itemCharacters = 200;

async function planOf(app: AppContext, name: RunName, vars?: Vars): Promise<Plan> {
  const current = await currentStored(app, name);
  if (!current) return new Map();
  return new Planner(app, current.graph, current.dirs).plan(name.partition, { vars: checkVars(current.graph, vars) });
}

const byName = (plan: Plan): Map<string, StaleCause> => new Map([...plan].map(([node, cause]) => [node.name, cause]));

/** Returns the nodes that `--stale` would run, each with its reason, upstreams first. */
export const staleNodesOf = async (app: AppContext, name: RunName, vars?: Vars): Promise<Map<string, StaleCause>> =>
  byName(await planOf(app, name, vars));

export async function runDetail(app: AppContext, name: RunName): Promise<RunDetail> {
  const published = (await app.records.getGraph(name.graph))?.definition;
  const view = await readRun(app, name);
  if (!view) return { ...(await statusOf(app, name)), nodes: [], critical_path: [], published };
  const status = await runStatus(app, view);
  // Staleness is not shown for an active run, which is still producing its results.
  const stale = view.run.state === "active" ? undefined : byName(withoutFinishedHandlers(await planOf(app, name)));
  const nodes = view.graph.nodes.map((node): NodeDetail => {
    const own = status.nodes[node.index] as NodeStatus;
    const record = view.currentRecordOf(node);
    const taskState = record ? view.taskStateOf(node)?.value : view.openTaskStateOf(node);
    const started_at_ms = record ? record.started_at_ms : taskState?.started_at_ms;
    return {
      ...outlineOf(node),
      ...own,
      first_started_at_ms: started_at_ms && (taskState?.first_started_at_ms ?? started_at_ms),
      started_at_ms,
      terminated_at_ms: record?.terminated_at_ms,
      retried: taskState?.retried?.map(([from, to]) => ({ started_at_ms: from, terminated_at_ms: to })),
      stale: own.state === "succeeded" || record?.skipped ? stale?.get(node.name)?.reason : undefined,
      acceptable: stale?.get(node.name)?.isOfCode || undefined,
      approval: approvalOf(view, node),
    };
  });
  const endOf = ({ index }: Node): number | undefined =>
    nodes[index]?.started_at_ms && (nodes[index].terminated_at_ms ?? app.platform.clock.now());
  return {
    ...status,
    given_vars: view.run.given_vars,
    nodes,
    critical_path: criticalPath(view.graph.nodes, endOf).map((node) => node.name),
    published,
    behind: stale?.size,
  };
}

/** Yields the status of each member, starting at `from`. A member whose worker is not in `live` is pending. */
export function* memberStatuses(
  view: RunView,
  node: Node,
  from: number,
  live?: ReadonlySet<string>,
): Generator<MemberStatus> {
  const parent = view.taskStateOf(node)?.value;
  for (let member = from; parent?.mapping && member < parent.mapping.members; member++) {
    const stored = view.taskStateOf(node, member)?.value;
    const taskState = stored?.rerun === parent.rerun ? stored : undefined;
    const ended = isMemberDone(stored, parent) ? stored : undefined;
    const isRunning = taskState?.state === "running" && (live?.has(taskState.worker) ?? true);
    const unended = isRunning ? "running" : taskState?.state === "waiting" ? "scheduled" : "pending";
    yield {
      member,
      state: ended?.status ?? (parent.state === "ended" ? "cancelled" : unended),
      attempts: (ended ?? taskState)?.attempt ?? 0,
      terminated_at: ended && formatTime(ended.terminated_at_ms),
      duration_ms: ended?.started_at_ms && Math.max(0, ended.terminated_at_ms - ended.started_at_ms),
      error: taskState?.state === "waiting" ? taskState.reason : ended?.error,
    };
  }
}

/** Adds a member's full error, which a run view keeps for only some members. */
export async function withFullError(
  { records }: AppContext,
  view: RunView,
  node: Node,
  status: MemberStatus,
): Promise<MemberStatus> {
  const kept = view.membersOf(node).get(status.member);
  if (!kept?.isTrimmed || status.state === "succeeded" || status.state === "pending") return status;
  const taskState = await fullTaskState(records, view.run.id, node.id, kept);
  if (taskState.state === "waiting")
    return status.error === undefined ? status : { ...status, error: taskState.reason };
  return taskState.state === "ended" && status.terminated_at ? { ...status, error: taskState.error } : status;
}

/**
 * Returns a function that gives the start of a member's item, with secrets masked. Items that come from the environment
 * are not shown, since they may hold secrets that this process does not know.
 */
export async function itemsOfMembers(
  { records, platform }: AppContext,
  view: RunView,
  node: Node,
): Promise<(member: number) => string | undefined> {
  const blob = view.taskStateOf(node)?.value.inputs;
  const isShown = blob && node.each && envNamedIn(node.each).length === 0;
  const text = isShown && (await getValue(records.blobs, blob).catch(ignoreUnreadable));
  const { items = [] }: { items?: string[] } = text ? JSON.parse(text) : {};
  const secrets = Secrets.of(platform.env, view.graph.secrets);
  return (member) => items[member] && shorten(secrets.mask(items[member]), itemCharacters);
}
