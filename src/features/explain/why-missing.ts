// Explains why a partition has no run.

import { type Graph, nodeNamed } from "../../core/graph/graph.js";
import { partitionKeyOf, shownPartitionKey, timeOf } from "../../core/partitions/partition-keys.js";
import type { GraphRecord, RunName } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { boundsIn, partitionIn, ticksAfter } from "../../core/schedules/timeline.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { type BlockedSource, SourceReader } from "../../engine/sources/source-reader.js";
import { NotFoundError, TaskError } from "../../util/errors.js";
import { formatTime } from "../../util/time/duration.js";
import { activeBackfills } from "../backfills/status.js";
import type { AppContext } from "../context.js";
import { graphRecord } from "../publishing/published.js";
import { noSuchRunMessage } from "../runs/find.js";
import { missingRuns } from "../schedules/missing-runs.js";
import type { CommandArgs, Explanation } from "./explanation.js";

interface MissingReason {
  readonly why: string;
  readonly mend?: CommandArgs;
  /** The node of another run that the partition waits for. */
  readonly at?: BlockedSource["at"];
}

/** Returns the first of these sources that is not ready, with the reason. */
export async function sourceBlocker(
  app: AppContext,
  graph: Graph,
  sources: Graph["sources"],
  partition: string,
): Promise<(BlockedSource & { readonly source: string }) | undefined> {
  const reader = new SourceReader(app, graph);
  for (const source of sources) {
    const status = await reader.status(source, { partition, bounds: boundsIn(graph, partition) }).catch((error) => {
      if (!(error instanceof TaskError)) throw error;
      return { problem: error.message, position: 0 };
    });
    if ("problem" in status) return { ...status, source: source.name };
  }
  return undefined;
}

async function byBackfill(app: AppContext, graph: Graph, partition: string): Promise<MissingReason | undefined> {
  const time = timeOf(partition);
  for (const [id, { from, to, next, newest_first, error, keys: picked }] of await activeBackfills(app, graph.name)) {
    const isAhead =
      next !== undefined &&
      (newest_first ? time >= from && time <= timeOf(next) : partition >= next && time <= to) &&
      (picked?.includes(partitionKeyOf(partition) ?? "") ?? true);
    if (isAhead && !error && boundsIn(graph, partition)) return { why: `it waits its turn in the backfill ${id}` };
  }
  return undefined;
}

async function byTrigger(
  app: AppContext,
  graph: Graph,
  record: GraphRecord,
  partition: string,
): Promise<MissingReason> {
  const blocker = await sourceBlocker(app, graph, graph.sources, partition);
  if (blocker) return { why: `it waits for the source ${blocker.source}: ${blocker.problem}`, at: blocker.at };
  if (record.paused) return { why: "its sources are ready, but it is paused", mend: ["resume", graph.name] };
  return { why: "its sources are ready, but no daemon has started it", mend: ["start", graph.name, partition] };
}

async function bySchedule(app: AppContext, graph: Graph, record: GraphRecord, asked: string): Promise<MissingReason> {
  const [mend, partition] = [["start", graph.name, asked], timeOf(asked)];
  const bounds = boundsIn(graph, partition);
  const started = asked === partition ? undefined : await keysAt(app.records, graph.name, partition);
  if (started?.whole && !started.keys.includes(partitionKeyOf(asked) ?? ""))
    return {
      why: `${shownPartitionKey(partitionKeyOf(asked) ?? "")} was not among the keys when ${partition} was made`,
      mend,
    };
  if (!graph.schedule) return { why: "its graph has no schedule", mend };
  for (const { partition: made, atMs } of bounds
    ? ticksAfter(graph, bounds.start_ms - (graph.isCurrent ? 1 : 0))
    : []) {
    if (made > partition) break;
    if (made < partition) continue;
    const at = formatTime(atMs);
    const isAhead = atMs > app.platform.clock.now();
    if (isAhead && record.paused)
      return { why: `its schedule is paused, and would fire at ${at}`, mend: ["resume", graph.name] };
    if (isAhead) return { why: `its firing is at ${at}` };
    const missing = (await missingRuns(app, graph.name, record, { made: new Set(), from: partition })).at(-1);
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
  app: AppContext,
  name: RunName,
  nodeName: string,
): Promise<Explanation & Pick<MissingReason, "at">> {
  const { records, platform } = app;
  const record = (await graphRecord(app, name.graph))?.value;
  if (!record || (await records.runs.get(storeKeys.run(name))))
    throw new NotFoundError(await noSuchRunMessage(app, name));
  const graph = await records.definitions.get(record.definition);
  if (
    graph.keying &&
    partitionKeyOf(name.partition) === undefined &&
    (await keysAt(records, graph.name, name.partition))
  )
    throw new NotFoundError(await noSuchRunMessage(app, name));
  const run = { graph: graph.name, partition: partitionIn(graph, name.partition, platform.clock.now()) };
  const { why, mend, at } =
    (await byBackfill(app, graph, run.partition)) ??
    (await (graph.trigger ? byTrigger : bySchedule)(app, graph, record, run.partition));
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
