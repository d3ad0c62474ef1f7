// The `mark` operation over a range of partitions.

import type { Control } from "../control/control.js";
import { combined, type Effect, type RunEffect } from "../control/effect.js";
import { findRun, noRunsOf } from "../control/find.js";
import { type Keyed, withKeys } from "../control/keyed.js";
import { markEffect, markRun } from "../control/mark.js";
import { changedSincePreview, differs, type Previewed } from "../control/preview.js";
import { graphRecord } from "../control/published.js";
import { putReceipt, type Receipt, refuse } from "../control/verb.js";
import { NotFoundError, UserError } from "../model/errors.js";
import { type Graph, namePattern, nodeNamed, readsOwnPast } from "../model/graph.js";
import { ulid } from "../model/ids.js";
import type { Json } from "../model/json.js";
import { keys, runLabel } from "../model/keys.js";
import { Secrets } from "../model/secrets.js";
import { clauses, plural } from "../model/text.js";
import { endedRange, listPartitions, partitionIn, type Range, rangeIn } from "../model/timeline.js";
import { lastDefinition } from "../records/producers.js";
import { withWindUp } from "./wind-up.js";

export interface MarkRequest extends Previewed {
  readonly graph: string;
  /** The partition or range as the user typed it. */
  readonly partitions: string | Range;
  readonly node: string | undefined;
  readonly output: Json;
  readonly keys?: readonly string[] | undefined;
}

/** Runs that are marked concurrently, so that their writes share commits. */
const runsAtOnce = 64;

interface Target extends Keyed {
  readonly timeline: Graph;
  /** Absent if the graph is not published. */
  readonly hash: string | undefined;
  readonly range: Range;
}

/** Resolves a request to its partitions. Returns undefined if the store does not know the graph. */
async function targetOf(
  control: Control,
  { graph, partitions: typed, keys }: MarkRequest,
): Promise<Target | undefined> {
  const { records, world } = control;
  const hash = (await graphRecord(control, graph))?.value.definition;
  const known = hash ?? (namePattern.test(graph) ? await lastDefinition(records, graph) : undefined);
  if (known === undefined) return undefined;
  const [timeline, nowMs] = [await records.definitions.get(known), world.clock.now()];
  const times =
    typeof typed === "string"
      ? [partitionIn(timeline, typed, nowMs)]
      : listPartitions(timeline, endedRange(timeline, rangeIn(timeline, typed, nowMs), nowMs));
  const range = { from: times[0] ?? "", to: times.at(-1) ?? "" };
  return { ...(await withKeys(control, timeline, times, keys, { stale: false })), timeline, hash, range };
}

/** Returns the mark's effect on each partition, or the reason for refusing it. @throws NotFoundError */
async function effectsOf(
  control: Control,
  { timeline, hash, partitions }: Target,
  node: string,
): Promise<Map<string, RunEffect> | string> {
  const effects = new Map<string, RunEffect>();
  for (const partition of partitions) {
    const name = { graph: timeline.name, partition };
    const isNew = hash !== undefined && !(await control.records.runs.get(keys.run(name)));
    const from = isNew ? { graph: timeline, hash } : await findRun(control, name.graph, partition);
    nodeNamed(from.graph, node);
    const effect = await markEffect(control, name, from, node);
    if (typeof effect === "string") return effect;
    effects.set(partition, effect);
  }
  return effects;
}

/** Returns the combined effect of marking a node, or the reason for refusing it. @throws NotFoundError */
export async function previewMark(
  control: Control,
  asked: MarkRequest & { readonly node: string },
): Promise<Effect | string> {
  const target = await targetOf(control, asked);
  const effects = target ? await effectsOf(control, target, asked.node) : await noRunsOf(control, asked.graph);
  return typeof effects === "string" ? effects : combined(control, [...effects.values()]);
}

/** Returns each run's effect if together they match the request's preview, or else the reason for refusing. */
async function checkPreview(
  control: Control,
  target: Target,
  asked: MarkRequest,
): Promise<Map<string, RunEffect> | string> {
  if (asked.preview === undefined || asked.node === undefined) return new Map();
  const effects = await effectsOf(control, target, asked.node).catch((error) =>
    error instanceof NotFoundError ? error.message : Promise.reject(error),
  );
  if (typeof effects === "string" || !differs(asked, (await combined(control, [...effects.values()])).preview))
    return effects;
  return changedSincePreview(runLabel({ graph: asked.graph, partition: target.range.from }));
}

/** Marks nodes as succeeded in each partition. Stops at the first refusal, and keeps the marks made until then. */
export async function mark(control: Control, asked: MarkRequest): Promise<Receipt & Range> {
  const { graph, partitions: typed, node, output } = asked;
  const { clock, random, user } = control.world;
  const target = await targetOf(control, asked);
  if (!target) {
    const range = typeof typed === "string" ? { from: typed, to: typed } : typed;
    return {
      ...range,
      ...(await refuse(control, { kind: "mark", graph, ...range, node }, await noRunsOf(control, graph))),
    };
  }
  const { timeline, hash, range, partitions, warning } = target;
  const leak = Secrets.of(control.world.env, timeline.secrets).refusal(output, "the output", "leave it out");
  if (leak) throw new UserError(leak);
  const request = { kind: "mark", graph, ...range, node } as const;
  const previewed = await checkPreview(control, target, asked);
  if (typeof previewed === "string") return { ...range, ...(await refuse(control, request, previewed)) };
  if (hash !== undefined) await target.note();
  const marking = { node, output, published: hash === undefined ? undefined : { hash, graph: timeline } };
  const asker = { kind: "mark", request: ulid(clock.now(), random), by: user } as const;

  let [runs, nodes] = [0, 0];
  let refusal: string | undefined;
  await withWindUp(control, (windUp) => {
    const remaining = partitions.values();
    const lane = async (): Promise<void> => {
      for (const partition of remaining) {
        const preview = previewed.get(partition)?.preview;
        const marked = await markRun(control, { graph, partition }, { ...marking, preview }, asker);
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
    ...(await putReceipt(control, asker.request, request, outcome)),
  };
}
