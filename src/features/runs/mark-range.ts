// The `mark` operation over a range of partitions.

import { type Graph, namePattern, nodeNamed, readsOwnPast } from "../../core/graph/graph.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { ulid } from "../../core/runs/ids.js";
import {
  endedRange,
  listPartitions,
  type PartitionRange,
  partitionIn,
  rangeIn,
} from "../../core/schedules/timeline.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import { NotFoundError, UserError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { clauses, plural } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { expandKeys, type KeyedPartitions } from "../partition-keys/expand.js";
import { combineEffects, type Effect, type RunEffect } from "../previews/effect.js";
import { changedSincePreview, type Previewed, previewDiffers } from "../previews/preview.js";
import { graphRecord } from "../publishing/published.js";
import { withFinalizer } from "./finalize.js";
import { findRun, noRunsMessage } from "./find.js";
import { markEffect, markRun } from "./mark.js";
import { putRequestRecord, type Receipt, refuse } from "./operation.js";

export interface MarkRequest extends Previewed {
  readonly graph: string;
  /** The partition or range as the user typed it. */
  readonly partitions: string | PartitionRange;
  readonly node: string | undefined;
  readonly output: Json;
  readonly keys?: readonly string[] | undefined;
}

/** Runs that are marked concurrently, so that their writes share commits. */
const runsAtOnce = 64;

interface Target extends KeyedPartitions {
  readonly timeline: Graph;
  /** Absent if the graph is not published. */
  readonly hash: string | undefined;
  readonly range: PartitionRange;
}

/** Resolves a request to its partitions. Returns undefined if the store does not know the graph. */
async function targetOf(app: AppContext, { graph, partitions: typed, keys }: MarkRequest): Promise<Target | undefined> {
  const { records, platform } = app;
  const hash = (await graphRecord(app, graph))?.value.definition;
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
    const isNew = hash !== undefined && !(await app.records.runs.get(storeKeys.run(name)));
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
  markRequest: MarkRequest & { readonly node: string },
): Promise<Effect | string> {
  const target = await targetOf(app, markRequest);
  const effects = target ? await effectsOf(app, target, markRequest.node) : await noRunsMessage(app, markRequest.graph);
  return typeof effects === "string" ? effects : combineEffects(app, [...effects.values()]);
}

/** Returns each run's effect if together they match the request's preview, or else the reason for refusing. */
async function checkPreview(
  app: AppContext,
  target: Target,
  markRequest: MarkRequest,
): Promise<Map<string, RunEffect> | string> {
  if (markRequest.preview === undefined || markRequest.node === undefined) return new Map();
  const effects = await effectsOf(app, target, markRequest.node).catch((error) =>
    error instanceof NotFoundError ? error.message : Promise.reject(error),
  );
  if (
    typeof effects === "string" ||
    !previewDiffers(markRequest, (await combineEffects(app, [...effects.values()])).preview)
  )
    return effects;
  return changedSincePreview(runLabel({ graph: markRequest.graph, partition: target.range.from }));
}

/** Marks nodes as succeeded in each partition. Stops at the first refusal, and keeps the marks made until then. */
export async function mark(app: AppContext, markRequest: MarkRequest): Promise<Receipt & PartitionRange> {
  const { graph, partitions: typed, node, output } = markRequest;
  const { clock, random, user } = app.platform;
  const target = await targetOf(app, markRequest);
  if (!target) {
    const range = typeof typed === "string" ? { from: typed, to: typed } : typed;
    return {
      ...range,
      ...(await refuse(app, { kind: "mark", graph, ...range, node }, await noRunsMessage(app, graph))),
    };
  }
  const { timeline, hash, range, partitions, warning } = target;
  const leak = Secrets.of(app.platform.env, timeline.secrets).refusal(output, "the output", "leave it out");
  if (leak) throw new UserError(leak);
  const request = { kind: "mark", graph, ...range, node } as const;
  const previewed = await checkPreview(app, target, markRequest);
  if (typeof previewed === "string") return { ...range, ...(await refuse(app, request, previewed)) };
  if (hash !== undefined) await target.storeKeys();
  const marking = { node, output, published: hash === undefined ? undefined : { hash, graph: timeline } };
  const requester = { kind: "mark", request: ulid(clock.now(), random), by: user } as const;

  let [runs, nodes] = [0, 0];
  let refusal: string | undefined;
  await withFinalizer(app, (windUp) => {
    const remaining = partitions.values();
    const lane = async (): Promise<void> => {
      for (const partition of remaining) {
        const preview = previewed.get(partition)?.preview;
        const marked = await markRun(app, { graph, partition }, { ...marking, preview }, requester);
        if (typeof marked === "string") refusal ??= marked;
        else if (marked > 0) {
          [runs, nodes] = [runs + 1, nodes + marked];
          await windUp({ graph, partition });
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
  return {
    ...range,
    warning,
    ...(await putRequestRecord(app, requester.request, request, outcome)),
  };
}
