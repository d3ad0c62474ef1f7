// The grid of a graph: the state of each node in each partition.
import type { Graph, Node } from "../../core/graph/graph.js";
import { boundsOf } from "../../core/partitions/partition.js";
import { timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { NodeRecord, RunRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { earliestPartitions, latestIn, partitionsIn } from "../../core/schedules/timeline.js";
import { withoutFinishedHandlers } from "../../core/staleness/finished-handlers.js";
import type { NodeState, RunState } from "../../core/statuses.js";
import type { AppContext } from "../context.js";
import { newestRuns, readRun } from "../runs/find.js";
import { runningNodes } from "../runs/status.js";
import { currentStored } from "../staleness/current-definition.js";
import { withCachedMetadata } from "../staleness/file-changes.js";
import { type Plan, Planner } from "../staleness/planner.js";

type CellState = NodeState | "running" | "warning" | "stale" | "missing" | "expired";

export interface PartitionStatus {
  readonly partition: string;
  /** A period is `keyed` once any partition key has a run for it. */
  readonly state: RunState | "missing" | "keyed";
  /** The partition is a period of the graph's kind, so a backfill can run it. */
  readonly dated: boolean;
}

export interface GridColumn {
  readonly partition: string;
  /** One state for each node, in the graph's order. */
  readonly cells: readonly CellState[];
}

/** Lists the graph's periods, from `upTo` backwards. */
function timesOf(graph: Graph, nowMs: number, limit: number, upTo: string | undefined): string[] {
  const { partitioning, start } = graph;
  if (partitioning.kind === "none") return [];
  const latest = latestIn(graph, nowMs);
  const to = upTo !== undefined && upTo < latest && boundsOf(upTo, partitioning) ? upTo : latest;
  const times: string[] = [];
  for (const time of partitionsIn(graph, { from: start ?? earliestPartitions[partitioning.kind], to }, true))
    if (time > (upTo ?? time) || times.push(time) >= limit) break;
  return times;
}

/**
 * Lists the partitions that have a run or could have one, from `cursor` backwards. For a graph with partition keys it
 * lists the partitions of `key`, or only the periods if there is no `key`.
 */
export async function gridPartitions(
  app: AppContext,
  graph: Graph,
  limit: number,
  cursor?: string,
  key?: string,
): Promise<PartitionStatus[]> {
  const { records, platform } = app;
  const { name, keying, partitioning } = graph;
  const upTo = keying && cursor ? timeOf(cursor) : cursor;
  // With partition keys, one period may have thousands of runs, so the runs are not listed.
  const listed = keying ? [] : await newestRuns(app, name, limit, upTo);
  const states = new Map<string, PartitionStatus["state"]>(listed.map(({ partition, run }) => [partition, run.state]));
  for (const time of keying ? (await records.keySets.keys(keyPatterns.keysOf(name))).map(lastKeyPart) : [])
    if (time <= (upTo ?? time)) states.set(time, "keyed");
  const all = new Set([...states.keys(), ...timesOf(graph, platform.clock.now(), limit, upTo)]);
  if (partitioning.kind === "none" && all.size === 0 && upTo === undefined) all.add("none");
  const statusOf = async (time: string): Promise<PartitionStatus> => {
    const partition = withKey(time, key);
    const known = key === undefined ? states.get(time) : undefined;
    const run = keying && !known ? await records.getRun({ graph: name, partition }) : undefined;
    const dated = boundsOf(time, partitioning) !== undefined;
    return { partition, state: known ?? run?.state ?? "missing", dated };
  };
  return Promise.all([...all].sort().reverse().slice(0, limit).map(statusOf));
}

function cellInRun(view: RunView, { id }: Node, running: ReadonlySet<Node> | undefined): CellState {
  const node = view.graph.byId.get(id);
  if (!node) return "missing";
  return view.stateOf(node) === "ready" && running?.has(node) ? "running" : view.stateOf(node);
}

/** Returns a cell of a complete run without skips. The plan has read its results already, so no view is needed. */
function cellInPlan(run: RunRecord, record: NodeRecord | undefined, cause: ReturnType<Plan["get"]>): CellState {
  if (cause?.kind === "missing") return "missing";
  return record?.run === run.id ? record.status : "skipped";
}

/** Returns the state of every node in each of the partitions. */
export async function gridColumns(app: AppContext, graph: Graph, partitions: readonly string[]): Promise<GridColumn[]> {
  const runs = new Map<string, RunRecord>();
  const columns = new Map<string, CellState[]>();
  const read = async (partition: string): Promise<void> => {
    const run = await app.records.getRun({ graph: graph.name, partition });
    if (run && run.state !== "expired") runs.set(partition, run);
    else columns.set(partition, Array(graph.nodes.length).fill(run ? "expired" : "missing"));
  };
  await Promise.all(partitions.map(read));
  const withRuns = [...runs.keys()].sort();
  const last = withRuns.at(-1);
  const current = last === undefined ? undefined : await currentStored(app, { graph: graph.name, partition: last });
  const planner = new Planner(withCachedMetadata(app), graph, current?.dirs ?? { dir: "/", work: "/" });
  for await (const [partition, plan, stored] of planner.planEach(withRuns, {})) {
    const run = runs.get(partition) as RunRecord;
    const view =
      run.state === "complete" && !run.only && !run.has_skips
        ? undefined
        : await readRun(app, { graph: graph.name, partition });
    const running = view && (await runningNodes(app, view));
    const stale = withoutFinishedHandlers(plan);
    const cellOf = (node: Node): CellState => {
      const cell = view ? cellInRun(view, node, running) : cellInPlan(run, stored(node), plan.get(node));
      const own = view?.graph.byId.get(node.id);
      if (cell === "failed" && node.check?.severity === "warn" && !(own && view?.hasFailed(own))) return "warning";
      const isResult = cell === "succeeded" || (own && view?.currentRecordOf(own)?.skipped);
      return isResult && stale.has(node) ? "stale" : cell;
    };
    columns.set(partition, graph.nodes.map(cellOf));
  }
  return partitions.map((partition) => ({ partition, cells: columns.get(partition) ?? [] }));
}
