// The `mark` operation is a rerun whose outcome is given. It stores the marks with the run, and a scheduler then writes
// the nodes' results.

import { type Graph, type Node, namePattern, nodeNamed, readsOwnPast, unknownNode } from "../../core/graph/graph.js";
import type { Directories, Mark, RunName, RunRecord } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { outputById } from "../../core/renames/parts.js";
import { ulid } from "../../core/runs/ids.js";
import { keepsOutcomeIn, rerunScope } from "../../core/runs/reruns.js";
import { awaitingRestoration } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { RunRef } from "../../core/runs/task.js";
import {
  endedRange,
  listPartitions,
  type PartitionRange,
  partitionIn,
  rangeIn,
} from "../../core/schedules/timeline.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { fingerprintOf, plainVersion, versionOf } from "../../core/staleness/fingerprint.js";
import { notReadyVersion } from "../../core/staleness/staleness.js";
import { storedFilesIn } from "../../core/tables/description.js";
import { itemFor, listedItems } from "../../engine/sources/key-items.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import { storeMarks, storeOutput } from "../../storage/records/blob-values.js";
import { storeTracedFiles } from "../../storage/records/traced-files.js";
import { memoize } from "../../util/collections/memoize.js";
import { reachable } from "../../util/collections/reachable.js";
import { NotFoundError, UserError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { clauses, plural } from "../../util/text.js";
import { ownershipRefusal, ownOrRefuse } from "../assets/owners.js";
import type { AppContext, HashedGraph } from "../context.js";
import { expandKeys, type KeyedPartitions } from "../partition-keys/expand.js";
import { combineEffects, type Effect, effectOf, effectOfNew, type RunEffect } from "../previews/effect.js";
import type { RunChange } from "../previews/predictor.js";
import { type Previewed, previewRefusal } from "../previews/preview.js";
import { dirsOfRun, publishedDirs } from "../publishing/published.js";
import { Planner } from "../staleness/planner.js";
import { withFinalizer } from "./finalize.js";
import { findRun, noRunsMessage, noSuchRunMessage, readRun } from "./find.js";
import {
  changeRun,
  newRun,
  putRequestRecord,
  type Receipt,
  type Requester,
  recordEpoch,
  refuse,
  writeRun,
} from "./operation.js";
import { runningNodes } from "./status.js";

export interface RunMarkOptions extends Previewed {
  /** The node to mark. By default, every node that has not succeeded is marked. */
  readonly node: string | undefined;
  readonly output: Json;
  /** The definition to use if the partition has no run. */
  readonly published: HashedGraph | undefined;
}

/** Returns the nodes that have not succeeded, without the failure handlers that a healthy run skips. */
function unfinishedNodes(graph: Graph, view: RunView | undefined): Node[] {
  const isIdle = (node: Node): boolean => !view?.currentRecordOf(node) && !view?.openTaskStateOf(node);
  const handlers = graph.nodes.filter(
    (node) => node.rule === "one_failed" && node.upstreams.length > 0 && isIdle(node),
  );
  const skipped = reachable(handlers, ({ dependents }) =>
    dependents.filter((node) => node.rule === "all_succeeded" && isIdle(node)),
  );
  return graph.nodes.filter(
    (node) => !skipped.has(node) && !["succeeded", "skipped"].includes(view?.stateOf(node) ?? ""),
  );
}

function chosenNodes(graph: Graph, view: RunView | undefined, name: string | undefined): Node[] | string {
  if (name === undefined) return unfinishedNodes(graph, view);
  const node = graph.byName.get(name);
  return node ? [node] : unknownNode(graph, name);
}

/** Returns the nodes to rerun after a mark: those that used the node's old output, or may be about to. */
function alsoRaised(view: RunView, node: Node): Node[] {
  const status = view.currentRecordOf(node)?.status;
  if (status === "failed" || status === "cancelled") return [];
  return [...rerunScope(node, true, keepsOutcomeIn(view))].filter(
    (each) => status === "succeeded" || !view.currentRecordOf(each),
  );
}

/** Builds marks with fingerprints of the current code and inputs. Without `dirs`, those list no files. */
async function marksFor(
  app: AppContext,
  { graph, dirs, run, view }: { graph: Graph; dirs: Directories | undefined; run: RunRef; view?: RunView },
  nodes: readonly Node[],
  output: Json,
): Promise<Map<string, Mark>> {
  if (storedFilesIn(output).some(({ file }) => !file.startsWith(`${run.id}/`)))
    throw new UserError(
      "the output describes a table of another run, which would be removed with that run; leave it out",
    );
  const planner = new Planner(app, graph, dirs ?? { dir: "/", work: "/" });
  const counts = new Map(nodes.map((node) => [node, view ? view.rerunCountOf(node) + 1 : 0]));
  const marks = new Map<string, Mark>();
  const store = memoize((text: Json) => storeOutput(app.records.blobs, run.id, text));
  for (const [node, rerun] of counts) {
    const inputs = node.inputs.flatMap((input) => {
      const [count, record] = [counts.get(input), view?.currentRecordOf(input)];
      const version = count === undefined ? record && versionOf(record) : plainVersion(run.id, count);
      return version === undefined ? [] : { node: input.id, version };
    });
    for (const source of node.sources)
      inputs.push({ node: source.id, version: (await planner.sourceFacts(source, run))?.version ?? notReadyVersion });
    const reads = dirs && node.reads.length > 0 ? await planner.readsOf(node, run) : undefined;
    const expected = dirs && (await planner.expected.of(node, run));
    const fingerprint = {
      ...fingerprintOf(graph, node, inputs, reads, run),
      ...(await storeTracedFiles(app.records.blobs, run.id, expected?.found)),
      env: await planner.dependencies.environment.current(node),
      packages: await planner.dependencies.environment.packages(node),
    };
    marks.set(node.id, { rerun, fingerprint, ...(await store(outputById(node, output))) });
  }
  return marks;
}

/** Returns the nodes to mark and the resulting change, or a refusal. */
async function decide(
  app: AppContext,
  view: RunView,
  node: string | undefined,
): Promise<(RunChange & { readonly nodes: readonly Node[] }) | string> {
  const nodes = chosenNodes(view.graph, view, node);
  if (typeof nodes === "string") return nodes;
  const running = await runningNodes(app, view);
  const busy = nodes.find((each) => running.has(each));
  if (busy) return `${busy.name} of ${runLabel(view.ref)} is running; let it end, or cancel the run first`;
  const consumers = node === undefined ? [] : nodes.flatMap((each) => alsoRaised(view, each));
  const raise = new Set([...nodes, ...consumers, ...awaitingRestoration(view)]);
  return {
    nodes,
    graph: view.graph,
    fields: { state: "active", only: node === undefined ? undefined : view.run.only },
    raise: Array.from(raise, ({ id }) => id),
    marked: nodes.map(({ name }) => name),
  };
}

/** Builds the run for a mark. Marking one node creates a partial run, so that nothing else starts. */
const runFor = (app: AppContext, name: RunName, published: HashedGraph, node: string | undefined): RunRecord => ({
  ...newRun(app, published, name.partition),
  only: node === undefined ? undefined : [],
});

/** Returns what marking a node would do, or a refusal. `from` is the run, or the definition if there is no run. */
async function markEffect(
  app: AppContext,
  name: RunName,
  from: RunView | HashedGraph,
  node: string,
): Promise<RunEffect | string> {
  const refusal = await ownershipRefusal(app, from.graph);
  if (refusal) return refusal;
  if ("hash" in from) return effectOfNew(app, name, from.graph, runFor(app, name, from, node), [node]);
  const change = await decide(app, from, node);
  return typeof change === "string" ? change : effectOf(app, from, change);
}

/** Marks nodes of a run. Like `markNew`, it returns how many, a refusal, or undefined on a conflict. */
async function markExisting(app: AppContext, view: RunView, options: RunMarkOptions, requester: Requester) {
  const { blobs } = app.records;
  const change = await decide(app, view, options.node);
  if (typeof change === "string") return change;
  const { nodes } = change;
  if (nodes.length === 0) return 0;
  const refusal =
    (await previewRefusal(options, runLabel(view.ref), () => effectOf(app, view, change))) ??
    (await ownOrRefuse(app, view.graph));
  if (refusal) return refusal;
  const marks = new Map<string, Mark>();
  for (const each of view.graph.nodes) {
    const unrecorded = !view.currentRecordOf(each) && view.markOf(each);
    if (unrecorded) marks.set(each.id, unrecorded);
  }
  const subject = { graph: view.graph, dirs: await dirsOfRun(app, view.graph, view.run), run: view.ref, view };
  for (const entry of await marksFor(app, subject, nodes, options.output)) marks.set(...entry);
  const fields = { ...change.fields, marks: await storeMarks(blobs, view.run.id, marks) };
  const written = await changeRun(app, view, fields, change.raise);
  if (written) await recordEpoch(app, requester, written);
  return written && nodes.length;
}

async function markNew(app: AppContext, name: RunName, options: RunMarkOptions, requester: Requester) {
  const { node, output, published } = options;
  const { blobs } = app.records;
  const stored = await app.records.getRun(name);
  if (stored && stored.state !== "expired") return undefined;
  if (stored) return node === undefined && stored.ended_as === "complete" ? 0 : noSuchRunMessage(app, name);
  if (!published)
    return `there is no run ${runLabel(name)}, and its graph is not published; run "freshet publish FILE" first`;
  if (node === undefined && published.graph.byName.has(name.partition))
    return `${name.partition} is a node, and a partition comes first; write mark GRAPH PARTITION NODE`;
  const nodes = chosenNodes(published.graph, undefined, node);
  if (typeof nodes === "string") return nodes;
  const { graph, hash } = published;
  const item = itemFor(await listedItems(app.records, graph), name.partition, undefined);
  const fresh = { ...runFor(app, name, published, node), item };
  const marked = nodes.map((each) => each.name);
  const refusal =
    (await previewRefusal(options, runLabel(name), () => effectOfNew(app, name, graph, fresh, marked))) ??
    (await ownOrRefuse(app, graph));
  if (refusal) return refusal;
  const run = { ...name, id: fresh.id, bounds: fresh.bounds, vars: fresh.vars, item };
  const subject = { graph, dirs: await publishedDirs(app, graph, hash), run };
  const marks = await marksFor(app, subject, nodes, output);
  const written = await writeRun(app, name, { ...fresh, marks: await storeMarks(blobs, fresh.id, marks) }, 0);
  if (written) await recordEpoch(app, requester, written);
  return written && nodes.length;
}

/** Marks nodes of one run. Returns how many, or a refusal. */
export async function markRun(
  app: AppContext,
  name: RunName,
  options: RunMarkOptions,
  requester: Requester,
): Promise<number | string> {
  for (;;) {
    const view = await readRun(app, name);
    const result = await (view ? markExisting(app, view, options, requester) : markNew(app, name, options, requester));
    if (result !== undefined) return result;
  }
}

export interface MarkRequest extends Previewed {
  readonly graph: string;
  /** The partition or range as the user typed it. */
  readonly partitions: string | PartitionRange;
  readonly node: string | undefined;
  readonly output: Json;
  readonly keys?: readonly string[];
}

/** How many runs are marked concurrently, so that their writes share commits. */
const runsAtOnce = 64;

interface Target extends KeyedPartitions {
  readonly timeline: Graph;
  /** The published definition's hash, if there is one. */
  readonly hash: string | undefined;
  readonly range: PartitionRange;
}

/** Resolves a request to its partitions. Returns undefined if the store does not know the graph. */
async function targetOf(app: AppContext, { graph, partitions: typed, keys }: MarkRequest): Promise<Target | undefined> {
  const { records, platform } = app;
  const hash = (await records.getGraph(graph))?.definition;
  const known = hash ?? (namePattern.test(graph) ? await lastDefinition(records, graph) : undefined);
  if (known === undefined) return undefined;
  const [timeline, nowMs] = [await records.definitions.get(known), platform.clock.now()];
  const times =
    typeof typed === "string"
      ? [partitionIn(timeline, typed, nowMs)]
      : listPartitions(timeline, endedRange(timeline, rangeIn(timeline, typed, nowMs), nowMs));
  const range = { from: times[0] ?? "", to: times.at(-1) ?? "" };
  return { ...(await expandKeys(app, timeline, times, keys, { stale: false })), timeline, hash, range };
}

/** Returns the mark's effect on each partition, or the reason for refusing it. @throws NotFoundError */
async function effectsOf(
  app: AppContext,
  { timeline, hash, partitions }: Target,
  node: string,
): Promise<Map<string, RunEffect> | string> {
  const effects = new Map<string, RunEffect>();
  for (const partition of partitions) {
    const name = { graph: timeline.name, partition };
    const isNew = hash !== undefined && !(await app.records.getRun(name));
    const from = isNew ? { graph: timeline, hash } : await findRun(app, name.graph, partition);
    nodeNamed(from.graph, node);
    const effect = await markEffect(app, name, from, node);
    if (typeof effect === "string") return effect;
    effects.set(partition, effect);
  }
  return effects;
}

/** Returns the combined effect of marking a node, or the reason for refusing it. @throws NotFoundError */
export async function previewMark(
  app: AppContext,
  options: MarkRequest & { readonly node: string },
): Promise<Effect | string> {
  const target = await targetOf(app, options);
  const effects = target ? await effectsOf(app, target, options.node) : await noRunsMessage(app, options.graph);
  return typeof effects === "string" ? effects : combineEffects(app, [...effects.values()]);
}

/** Returns each run's effect if together they match the request's preview, or else the reason for refusing. */
async function checkPreview(
  app: AppContext,
  target: Target,
  options: MarkRequest,
): Promise<Map<string, RunEffect> | string> {
  if (options.preview === undefined || options.node === undefined) return new Map();
  const effects = await effectsOf(app, target, options.node).catch((error) =>
    error instanceof NotFoundError ? error.message : Promise.reject(error),
  );
  if (typeof effects === "string") return effects;
  const subject = runLabel({ graph: options.graph, partition: target.range.from });
  return (await previewRefusal(options, subject, () => combineEffects(app, [...effects.values()]))) ?? effects;
}

/** Marks nodes as succeeded in each partition. Stops at the first refusal, and keeps the marks made until then. */
export async function mark(app: AppContext, options: MarkRequest): Promise<Receipt & PartitionRange> {
  const { graph, partitions: typed, node, output } = options;
  const { clock, random, user } = app.platform;
  const target = await targetOf(app, options);
  if (!target) {
    const range = typeof typed === "string" ? { from: typed, to: typed } : typed;
    const reason = await noRunsMessage(app, graph);
    return { ...range, ...(await refuse(app, { kind: "mark", graph, ...range, node }, reason)) };
  }
  const { timeline, hash, range, partitions, warning } = target;
  const leak = Secrets.of(app.platform.env, timeline.secrets).refusal(output, "the output", "leave it out");
  if (leak) throw new UserError(leak);
  const request = { kind: "mark", graph, ...range, node } as const;
  const previewed = await checkPreview(app, target, options);
  if (typeof previewed === "string") return { ...range, ...(await refuse(app, request, previewed)) };
  if (hash !== undefined) await target.storeKeys();
  const marking = { node, output, published: hash === undefined ? undefined : { hash, graph: timeline } };
  const requester = { kind: "mark", request: ulid(clock.now(), random), by: user } as const;

  let [runs, nodes] = [0, 0];
  let refusal: string | undefined;
  await withFinalizer(app, (engine) => {
    const remaining = partitions.values();
    const lane = async (): Promise<void> => {
      for (const partition of remaining) {
        const preview = previewed.get(partition)?.preview;
        const marked = await markRun(app, { graph, partition }, { ...marking, preview }, requester);
        if (typeof marked === "string") refusal ??= marked;
        else if (marked > 0) {
          [runs, nodes] = [runs + 1, nodes + marked];
          await engine.finalize({ graph, partition });
        }
        if (refusal) return;
      }
    };
    // A graph that reads its own past is marked in order, because a mark stores the previous partition's version.
    return Promise.all(Array.from({ length: readsOwnPast(timeline) ? 1 : runsAtOnce }, lane));
  });
  const outcome = refusal
    ? ({ kind: "refused", reason: clauses(refusal, runs > 0 && `${plural(runs, "other run")} got marked`) } as const)
    : ({ kind: "marked", runs, nodes } as const);
  return { ...range, warning, ...(await putRequestRecord(app, requester.request, request, outcome)) };
}
