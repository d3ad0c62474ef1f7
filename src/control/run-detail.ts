// A run in more detail than `status` prints: its nodes' structure, times, members and attempts.
import { settlesMember } from "../model/claims.js";
import { criticalPath } from "../model/critical-path.js";
import { formatTime } from "../model/duration.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { RunName, Status } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { Secrets } from "../model/secrets.js";
import { withoutSpentHandlers } from "../model/spent-handlers.js";
import type { Cause } from "../model/staleness.js";
import type { NodeStatus, RunStatus, RunSummary } from "../model/statuses.js";
import { envNamedIn } from "../model/template.js";
import { shorten } from "../model/text.js";
import { checkVars, type Vars } from "../model/vars.js";
import { unlessUnreadable } from "../records/definitions.js";
import { wholeClaim } from "../records/members.js";
import { getValue } from "../records/values.js";
import { type Approval, approvalOf } from "./approvals.js";
import type { Control } from "./control.js";
import { type ListedRun, newestRuns, readRun } from "./find.js";
import { type NodeOutline, outlineOf } from "./outline.js";
import { type Plan, Planner } from "./plan.js";
import { graphRecord } from "./published.js";
import { listedSummaries } from "./run-lists.js";
import { runStatus, statusOf } from "./status.js";
import { storedToday } from "./today.js";

export interface NodeDetail extends NodeStatus, Omit<NodeOutline, "checks"> {
  /** When the first attempt started. `started_at_ms` is for the last attempt. */
  readonly first_started_at_ms: number | undefined;
  readonly started_at_ms: number | undefined;
  readonly terminated_at_ms: number | undefined;
  /** The most recent attempts that failed and were retried. */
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
  readonly given_vars?: readonly string[] | undefined;
  readonly critical_path: readonly string[];
  /** The graph's published definition, which may differ from the run's. */
  readonly published: string | undefined;
  /** For a finished run: how many nodes `--stale` would run. */
  readonly behind?: number | undefined;
}

export interface MemberStatus {
  readonly member: number;
  /** Until the member ends, this has the values of a node's `instance`. */
  readonly state: Status | "pending" | "scheduled" | "running";
  readonly attempts: number;
  readonly terminated_at: string | undefined;
  readonly duration_ms: number | undefined;
  readonly error: string | undefined;
}

const itemCharacters = 200;

/** Drops the variables, which could make a list arbitrarily large. */
const withoutVars = (runs: readonly RunSummary[]): RunSummary[] => runs.map((run) => ({ ...run, vars: undefined }));

/** Lists a graph's runs, latest partition first. */
export async function listedRuns(control: Control, graph: string, limit: number, upTo?: string): Promise<RunSummary[]> {
  const runs = await newestRuns(control, graph, limit, upTo);
  return withoutVars(await listedSummaries(control, runs));
}

/** Lists the runs of the given partitions. */
export async function listedRunsAt(
  control: Control,
  graph: string,
  partitions: readonly string[],
): Promise<RunSummary[]> {
  const read = async (partition: string): Promise<ListedRun[]> => {
    const run = await control.records.runs.get(keys.run({ graph, partition }));
    return run ? [{ graph, partition, run: run.value }] : [];
  };
  return withoutVars(await listedSummaries(control, (await Promise.all(partitions.map(read))).flat()));
}

async function planOf(control: Control, name: RunName, vars?: Vars): Promise<Plan> {
  const today = await storedToday(control, name);
  const plan =
    today &&
    (await new Planner(control, today.graph, today.places).plan(name.partition, {
      vars: checkVars(today.graph, vars),
    }));
  return plan ?? new Map();
}

const byName = (plan: Plan): Map<string, Cause> => new Map([...plan].map(([node, cause]) => [node.name, cause]));

/** Returns the nodes that `--stale` would run, each with its reason, upstreams first. */
export const staleIn = async (control: Control, name: RunName, vars?: Vars): Promise<Map<string, Cause>> =>
  byName(await planOf(control, name, vars));

export async function runDetail(control: Control, name: RunName): Promise<RunDetail> {
  const published = (await graphRecord(control, name.graph))?.value.definition;
  const view = await readRun(control, name);
  if (!view) return { ...(await statusOf(control, name)), nodes: [], critical_path: [], published };
  const status = await runStatus(control, view);
  // Staleness is not shown for an active run, which is still producing its results.
  const stale = view.run.state === "active" ? undefined : byName(withoutSpentHandlers(await planOf(control, name)));
  const nodes = view.graph.nodes.map((node): NodeDetail => {
    const own = status.nodes[node.index] as NodeStatus;
    const record = view.currentRecordOf(node);
    const claim = record ? view.claimOf(node)?.value : view.openClaimOf(node);
    const started_at_ms = record ? record.started_at_ms : claim?.started_at_ms;
    return {
      ...outlineOf(node),
      ...own,
      first_started_at_ms: started_at_ms && (claim?.first_started_at_ms ?? started_at_ms),
      started_at_ms,
      terminated_at_ms: record?.terminated_at_ms,
      retried: claim?.retried?.map(([from, to]) => ({ started_at_ms: from, terminated_at_ms: to })),
      stale: own.state === "succeeded" || record?.skipped ? stale?.get(node.name)?.reason : undefined,
      acceptable: stale?.get(node.name)?.isOfCode || undefined,
      approval: approvalOf(view, node),
    };
  });
  const endOf = ({ index }: Node): number | undefined =>
    nodes[index]?.started_at_ms && (nodes[index].terminated_at_ms ?? control.world.clock.now());
  return {
    ...status,
    given_vars: view.run.given_vars,
    nodes,
    critical_path: criticalPath(view.graph.nodes, endOf).map((node) => node.name),
    published,
    behind: stale?.size,
  };
}

/** Yields the status of each member, starting at `from`. A member whose worker is not in `living` is pending. */
export function* membersOf(
  view: RunView,
  node: Node,
  from: number,
  living?: ReadonlySet<string>,
): Generator<MemberStatus> {
  const parent = view.claimOf(node)?.value;
  for (let member = from; parent?.mapping && member < parent.mapping.members; member++) {
    const stored = view.claimOf(node, member)?.value;
    const claim = stored?.rerun === parent.rerun ? stored : undefined;
    const ended = settlesMember(stored, parent) ? stored : undefined;
    const isRunning = claim?.state === "running" && (living?.has(claim.worker) ?? true);
    const unended = isRunning ? "running" : claim?.state === "waiting" ? "scheduled" : "pending";
    yield {
      member,
      state: ended?.status ?? (parent.state === "ended" ? "cancelled" : unended),
      attempts: (ended ?? claim)?.attempt ?? 0,
      terminated_at: ended && formatTime(ended.terminated_at_ms),
      duration_ms: ended?.started_at_ms && Math.max(0, ended.terminated_at_ms - ended.started_at_ms),
      error: claim?.state === "waiting" ? claim.reason : ended?.error,
    };
  }
}

/** Adds a member's full error, which a run view keeps for only a limited number of members. */
export async function withError(
  { records }: Control,
  view: RunView,
  node: Node,
  status: MemberStatus,
): Promise<MemberStatus> {
  const kept = view.membersOf(node).get(status.member);
  if (!kept?.isAbridged || status.state === "succeeded" || status.state === "pending") return status;
  const claim = await wholeClaim(records, view.run.id, node.name, kept);
  if (claim.state === "waiting") return status.error === undefined ? status : { ...status, error: claim.reason };
  return claim.state === "ended" && status.terminated_at ? { ...status, error: claim.error } : status;
}

/**
 * Returns a function that gives the start of a member's item, with secrets masked. Items that come from the environment
 * are not shown, since they may hold secrets that this process does not know.
 */
export async function itemsOfMembers(
  { records, world }: Control,
  view: RunView,
  node: Node,
): Promise<(member: number) => string | undefined> {
  const blob = view.claimOf(node)?.value.inputs;
  const isShown = blob && node.each && envNamedIn(node.each).length === 0;
  const text = isShown && (await getValue(records.blobs, blob).catch(unlessUnreadable));
  const { items = [] }: { items?: string[] } = text ? JSON.parse(text) : {};
  const secrets = Secrets.of(world.env, view.graph.secrets);
  return (member) => items[member] && shorten(secrets.mask(items[member]), itemCharacters);
}
