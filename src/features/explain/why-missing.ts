import { type Graph, nodeNamed } from "../../core/graph/graph.js";
import { awaitedByTrigger, triggeringSources } from "../../core/graph/sources.js";
import { partitionKeyOf, shownPartitionKey, timeOf } from "../../core/partitions/partition-keys.js";
import type { GraphRecord, RunName } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, runLabel } from "../../core/records/store-keys.js";
import { boundsIn, partitionIn, ticksAfter } from "../../core/schedules/timeline.js";
import { daemonWords } from "../../engine/coordination/lease-holders.js";
import { keyListOf, keysAssetOf, keysAt, NoKeysError } from "../../engine/sources/partition-keys.js";
import { type BlockedSource, SourceReader } from "../../engine/sources/source-reader.js";
import { withPresentNames } from "../../storage/records/names.js";
import { NotFoundError } from "../../util/errors.js";
import { formatTime } from "../../util/time/duration.js";
import { activeBackfills } from "../backfills/status.js";
import type { AppContext } from "../context.js";
import { noSuchRunMessage } from "../runs/find.js";
import { missingRuns } from "../schedules/missing-runs.js";
import { isTriggeredBy } from "../triggers/refresh.js";
import { readySources, sourceBlocker } from "../triggers/source-status.js";
import { type CommandArgs, type Explanation, missingNode } from "./explanation.js";

interface MissingReason {
  readonly why: string;
  readonly fix?: CommandArgs;
  /** The node of another run that the partition waits for. */
  readonly at?: BlockedSource["at"];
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
  const isDue = isTriggeredBy(graph, await readySources(new SourceReader(app, graph), partition));
  const awaited = new Set([...awaitedByTrigger(graph), ...triggeringSources(graph)]);
  const blocker = isDue ? undefined : await sourceBlocker(app, graph, [...awaited], partition);
  if (blocker) return { why: `it waits for the source ${blocker.source}: ${blocker.problem}`, at: blocker.at };
  if (record.paused) return { why: "its sources are ready, but it is paused", fix: ["resume", graph.name] };
  const rest = graph.debounce ? `; one does once they have not changed for ${graph.debounce.text}` : "";
  return { why: `its sources are ready, but no daemon has started it${rest}`, fix: ["start", graph.name, partition] };
}

async function byKeys(app: AppContext, graph: Graph, record: GraphRecord, partition: string): Promise<MissingReason> {
  const key = partitionKeyOf(partition);
  const list = await keyListOf(app.records, graph).catch((error) => {
    if (!(error instanceof NoKeysError)) throw error;
    return error;
  });
  if (list instanceof NoKeysError) return { why: list.message };
  if (key === undefined) return { why: "no key has arrived for it" };
  const shown = shownPartitionKey(key);
  if (!list.items?.has(key)) return { why: `${keysAssetOf(graph)} does not list ${shown}` };
  const runs = (await app.records.runs.keys(keyPatterns.runs(graph.name))).map(lastKeyPart);
  const other = runs.find((each) => partitionKeyOf(each) === key);
  if (other) return { why: `${shown} runs only once, and has its run in ${timeOf(other)}` };
  if (record.paused) return { why: `${shown} is listed, but the graph is paused`, fix: ["resume", graph.name] };
  return { why: `${shown} is listed, but no daemon has started it`, fix: ["start", graph.name, partition] };
}

async function bySchedule(app: AppContext, graph: Graph, record: GraphRecord, asked: string): Promise<MissingReason> {
  const [fix, partition] = [["start", graph.name, asked], timeOf(asked)];
  const bounds = boundsIn(graph, partition);
  const key = partitionKeyOf(asked);
  const stored = key === undefined ? undefined : await keysAt(app.records, graph.name, partition);
  if (key !== undefined && stored?.whole && !stored.keys.includes(key))
    return { why: `${shownPartitionKey(key)} was not among the partition keys when ${partition} was started`, fix };
  if (!graph.schedule) return { why: "its graph has no schedule", fix };
  const ticks = bounds ? ticksAfter(graph, bounds.start_ms - (graph.isCurrent ? 1 : 0)) : [];
  for (const { partition: ticked, atMs } of ticks) {
    if (ticked > partition) break;
    if (ticked < partition) continue;
    const at = formatTime(atMs);
    const isAhead = atMs > app.platform.clock.now();
    if (isAhead && record.paused)
      return { why: `its schedule is paused, and would fire at ${at}`, fix: ["resume", graph.name] };
    if (isAhead) return { why: `its schedule fires at ${at}` };
    const missing = (await missingRuns(app, graph.name, record, { existing: new Set(), from: partition })).at(-1);
    if (missing?.partition !== partition)
      return { why: `its tick at ${at} came before the schedule was published`, fix };
    if (missing.state === "due")
      return { why: `its tick at ${at} is due, and a daemon would start it`, fix: await daemonWords(app.records) };
    return { why: `its tick at ${at} was missed${record.paused ? ", and the schedule is paused" : ""}`, fix };
  }
  return { why: "no tick of its schedule covers this partition", fix };
}

/** Explains why a partition has no run. @throws NotFoundError if it has had one, or the graph is not published. */
export async function whyNoRun(
  app: AppContext,
  name: RunName,
  nodeName: string,
): Promise<Explanation & Pick<MissingReason, "at">> {
  const { records, platform } = app;
  const record = await app.records.getGraph(name.graph);
  if (!record || (await records.getRun(name))) throw new NotFoundError(await noSuchRunMessage(app, name));
  const graph = await withPresentNames(records, await records.definitions.get(record.definition));
  const lacksKey = graph.keying && partitionKeyOf(name.partition) === undefined;
  if (lacksKey && (await keysAt(records, graph.name, name.partition)))
    throw new NotFoundError(await noSuchRunMessage(app, name));
  const run = { graph: graph.name, partition: partitionIn(graph, name.partition, platform.clock.now()) };
  const { why, fix, at } =
    (await byBackfill(app, graph, run.partition)) ??
    (await (graph.trigger === "keys" ? byKeys : graph.trigger ? byTrigger : bySchedule)(
      app,
      graph,
      record,
      run.partition,
    ));
  const reason = `has not run, since ${runLabel(run)} has no run: ${why}`;
  return { ...missingNode(run, nodeNamed(graph, nodeName).name, reason, fix), at };
}
