// Explains why a partition has no run.

import { formatTime } from "../model/duration.js";
import { NotFoundError, TaskError } from "../model/errors.js";
import { type Graph, nodeNamed } from "../model/graph.js";
import { keyOf, shownBy, timeOf } from "../model/keyed.js";
import { keys, runLabel } from "../model/keys.js";
import type { GraphRecord, RunName } from "../model/records.js";
import { boundsIn, firingsAfter, partitionIn } from "../model/timeline.js";
import { keysAt } from "../records/key-sets.js";
import { type Obstacle, SourceReader } from "../records/sources.js";
import { activeBackfills } from "./backfill-status.js";
import type { Control } from "./control.js";
import type { Explanation, Words } from "./explanation.js";
import { noSuchRun } from "./find.js";
import { graphRecord } from "./published.js";
import { missingRuns } from "./schedules.js";

interface Why {
  readonly why: string;
  readonly mend?: Words;
  /** The node of another run that the partition waits for. */
  readonly at?: Obstacle["at"];
}

/** Returns the first of these sources that is not ready, with the reason. */
export async function sourceObstacle(
  control: Control,
  graph: Graph,
  sources: Graph["sources"],
  partition: string,
): Promise<(Obstacle & { readonly source: string }) | undefined> {
  const reader = new SourceReader(control, graph);
  for (const source of sources) {
    const standing = await reader.standing(source, { partition, bounds: boundsIn(graph, partition) }).catch((error) => {
      if (!(error instanceof TaskError)) throw error;
      return { problem: error.message, position: 0 };
    });
    if ("problem" in standing) return { ...standing, source: source.name };
  }
  return undefined;
}

async function byBackfill(control: Control, graph: Graph, partition: string): Promise<Why | undefined> {
  const time = timeOf(partition);
  for (const [id, { from, to, next, newest_first, error, keys: picked }] of await activeBackfills(
    control,
    graph.name,
  )) {
    const isAhead =
      next !== undefined &&
      (newest_first ? time >= from && time <= timeOf(next) : partition >= next && time <= to) &&
      (picked?.includes(keyOf(partition) ?? "") ?? true);
    if (isAhead && !error && boundsIn(graph, partition)) return { why: `it waits its turn in the backfill ${id}` };
  }
  return undefined;
}

async function byTrigger(control: Control, graph: Graph, record: GraphRecord, partition: string): Promise<Why> {
  const obstacle = await sourceObstacle(control, graph, graph.sources, partition);
  if (obstacle) return { why: `it waits for the source ${obstacle.source}: ${obstacle.problem}`, at: obstacle.at };
  if (record.paused) return { why: "its sources are ready, but it is paused", mend: ["resume", graph.name] };
  return { why: "its sources are ready, but no daemon has started it", mend: ["start", graph.name, partition] };
}

async function bySchedule(control: Control, graph: Graph, record: GraphRecord, asked: string): Promise<Why> {
  const [mend, partition] = [["start", graph.name, asked], timeOf(asked)];
  const bounds = boundsIn(graph, partition);
  const started = asked === partition ? undefined : await keysAt(control.records, graph.name, partition);
  if (started?.whole && !started.keys.includes(keyOf(asked) ?? ""))
    return { why: `${shownBy(keyOf(asked) ?? "")} was not among the keys when ${partition} was made`, mend };
  if (!graph.schedule) return { why: "its graph has no schedule", mend };
  for (const { partition: made, atMs } of bounds
    ? firingsAfter(graph, bounds.start_ms - (graph.isCurrent ? 1 : 0))
    : []) {
    if (made > partition) break;
    if (made < partition) continue;
    const at = formatTime(atMs);
    const isAhead = atMs > control.world.clock.now();
    if (isAhead && record.paused)
      return { why: `its schedule is paused, and would fire at ${at}`, mend: ["resume", graph.name] };
    if (isAhead) return { why: `its firing is at ${at}` };
    const missing = (await missingRuns(control, graph.name, record, { made: new Set(), from: partition })).at(-1);
    if (missing?.partition !== partition)
      return { why: `its firing at ${at} came before the schedule was published`, mend };
    if (missing.state === "due")
      return { why: `its firing at ${at} is due, and a daemon would start it`, mend: ["daemon"] };
    return { why: `its firing at ${at} was missed${record.paused ? ", and the schedule is paused" : ""}`, mend };
  }
  return { why: "no firing of its schedule makes it", mend };
}

/** @throws NotFoundError unless the graph is published and the partition has never had a run. */
export async function whyNoRun(
  control: Control,
  name: RunName,
  nodeName: string,
): Promise<Explanation & Pick<Why, "at">> {
  const { records, world } = control;
  const record = (await graphRecord(control, name.graph))?.value;
  if (!record || (await records.runs.get(keys.run(name)))) throw new NotFoundError(await noSuchRun(control, name));
  const graph = await records.definitions.get(record.definition);
  if (graph.keying && keyOf(name.partition) === undefined && (await keysAt(records, graph.name, name.partition)))
    throw new NotFoundError(await noSuchRun(control, name));
  const run = { graph: graph.name, partition: partitionIn(graph, name.partition, world.clock.now()) };
  const { why, mend, at } =
    (await byBackfill(control, graph, run.partition)) ??
    (await (graph.trigger ? byTrigger : bySchedule)(control, graph, record, run.partition));
  const reason = `has not run, since ${runLabel(run)} has no run: ${why}`;
  return {
    ...run,
    node: nodeNamed(graph, nodeName).name,
    state: "missing",
    reason,
    log: [],
    causes: [],
    mend: mend ? [mend] : [],
    at,
  };
}
