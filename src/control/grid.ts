// Nodes by partitions: what is made, stale or missing.
import type { Graph, Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { boundsOf } from "../model/partition.js";
import type { NodeRecord, RunRecord } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { NodeState, RunState } from "../model/statuses.js";
import { latestIn, partitionsIn } from "../model/timeline.js";
import type { Control } from "./control.js";
import { newestRuns, readRun } from "./find.js";
import { type Plan, Planner } from "./plan.js";
import { storedToday } from "./today.js";

export type CellState = NodeState | "running" | "warning" | "stale" | "missing" | "expired";

export interface PartitionStatus {
  readonly partition: string;
  readonly state: RunState | "missing";
  /** It is a time of the graph's kind, so a backfill can make it. */
  readonly dated: boolean;
}

export interface GridColumn {
  readonly partition: string;
  /** In the order of the graph's nodes. */
  readonly cells: readonly CellState[];
}

/** The first partition of each kind that can be written. */
const dawn = {
  minutely: "19700101T0000",
  hourly: "19700101T00",
  daily: "19700101",
  weekly: "1970W02",
  monthly: "197001",
};

/** Those that have a run and those that could have one, from `upTo` back. */
export async function partitionsOf(
  control: Control,
  graph: Graph,
  limit: number,
  upTo?: string,
): Promise<PartitionStatus[]> {
  const { partitioning, start } = graph;
  const runs = new Map(
    (await newestRuns(control, graph.name, limit, upTo)).map(({ partition, run }) => [partition, run]),
  );
  const isDated = (key: string): boolean => boundsOf(key, partitioning) !== undefined;
  const all = new Set(runs.keys());
  if (partitioning.kind === "none") {
    if (all.size === 0 && upTo === undefined) all.add("none");
  } else {
    const latest = latestIn(graph, control.world.clock.now());
    const to = upTo !== undefined && upTo < latest && isDated(upTo) ? upTo : latest;
    let count = 0;
    for (const key of partitionsIn(graph, { from: start ?? dawn[partitioning.kind], to }, true)) {
      if (key > (upTo ?? key)) break;
      all.add(key);
      if (++count >= limit) break;
    }
  }
  return [...all]
    .sort()
    .reverse()
    .slice(0, limit)
    .map((partition) => ({ partition, state: runs.get(partition)?.state ?? "missing", dated: isDated(partition) }));
}

function cellInRun(view: RunView, { name }: Node): CellState {
  const node = view.graph.byName.get(name);
  if (!node) return "missing";
  return view.stateOf(node) === "ready" && view.running.has(node) ? "running" : view.stateOf(node);
}

/** A run that is complete says all in its records, which the plan has read already. */
function cellInPlan(run: RunRecord, record: NodeRecord | undefined, cause: ReturnType<Plan["get"]>): CellState {
  if (cause?.kind === "missing") return "missing";
  return record?.run === run.id ? record.status : "skipped";
}

export async function gridColumns(
  control: Control,
  graph: Graph,
  partitions: readonly string[],
): Promise<GridColumn[]> {
  const runs = new Map<string, RunRecord>();
  const columns = new Map<string, CellState[]>();
  const read = async (partition: string): Promise<void> => {
    const run = (await control.records.runs.get(keys.run({ graph: graph.name, partition })))?.value;
    if (run && run.state !== "expired") runs.set(partition, run);
    else columns.set(partition, Array(graph.nodes.length).fill(run ? "expired" : "missing"));
  };
  await Promise.all(partitions.map(read));
  const made = [...runs.keys()].sort();
  const last = made.at(-1);
  const today = last === undefined ? undefined : await storedToday(control, { graph: graph.name, partition: last });
  const planner = new Planner(control, graph, today?.places ?? { dir: "/", work: "/" });
  for await (const [partition, plan, stored] of planner.planEach(made, {})) {
    const run = runs.get(partition) as RunRecord;
    const view =
      run.state === "complete" && !run.only ? undefined : await readRun(control, { graph: graph.name, partition });
    const cellOf = (node: Node): CellState => {
      const cell = view ? cellInRun(view, node) : cellInPlan(run, stored(node), plan.get(node));
      if (cell === "failed" && node.check?.severity === "warn") return "warning";
      return cell === "succeeded" && plan.has(node) ? "stale" : cell;
    };
    columns.set(partition, graph.nodes.map(cellOf));
  }
  return partitions.map((partition) => ({ partition, cells: columns.get(partition) ?? [] }));
}
