// `mark`, from the request to the records.

import type { Control } from "../control/control.js";
import { type Effect, effectOf } from "../control/effect.js";
import { findRun, noRunsOf } from "../control/find.js";
import { type Keyed, withKeys } from "../control/keyed.js";
import { markEffect, markRun } from "../control/mark.js";
import { ownershipRefusal } from "../control/owners.js";
import { graphRecord } from "../control/published.js";
import { putReceipt, type Receipt, refuse } from "../control/verb.js";
import { UserError } from "../model/errors.js";
import { type Graph, namePattern, nodeNamed, readsOwnPast } from "../model/graph.js";
import { ulid } from "../model/ids.js";
import type { Json } from "../model/json.js";
import { keys } from "../model/keys.js";
import { Secrets } from "../model/secrets.js";
import { clauses, plural } from "../model/text.js";
import { endedRange, listPartitions, partitionIn, type Range, rangeIn } from "../model/timeline.js";
import { lastDefinition } from "../records/producers.js";
import { withWindUp } from "./wind-up.js";

export interface MarkRequest {
  readonly graph: string;
  /** As typed. */
  readonly partitions: string | Range;
  readonly node: string | undefined;
  readonly output: Json;
  readonly keys?: readonly string[] | undefined;
}

/** Their writes share commits. */
const runsAtOnce = 64;

interface Target extends Keyed {
  readonly timeline: Graph;
  /** Absent if the graph is not published. */
  readonly hash: string | undefined;
  readonly range: Range;
}

/** Undefined for a graph that the store does not know. */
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

/** What marking a node would do in any of the runs, or a refusal. It changes nothing. @throws NotFoundError */
export async function previewMark(
  control: Control,
  asked: MarkRequest & { readonly node: string },
): Promise<Effect | string> {
  const { graph, node } = asked;
  const target = await targetOf(control, asked);
  if (!target) return noRunsOf(control, graph);
  const effects: Effect[] = [];
  for (const partition of target.partitions) {
    const isNew = target.hash !== undefined && !(await control.records.runs.get(keys.run({ graph, partition })));
    const view = isNew ? undefined : await findRun(control, graph, partition);
    nodeNamed(view?.graph ?? target.timeline, node);
    if (!view) continue;
    const effect = await markEffect(control, view, node);
    if (typeof effect === "string") return effect;
    const refusal = await ownershipRefusal(control, view.graph);
    if (refusal) return refusal;
    effects.push(
      effectOf(
        view,
        [node],
        Array.from(effect.raise, ({ name }) => name),
      ),
    );
  }
  const inAny = (list: keyof Effect): string[] => [...new Set(effects.flatMap((effect) => effect[list]))];
  return { marked: [node], remade: inAny("remade"), unblocked: inAny("unblocked") };
}

/** It stops at the first refusal. What it had marked by then stays so. */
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
  if (hash !== undefined) await target.note();
  const marking = { node, output, published: hash === undefined ? undefined : { hash, graph: timeline } };
  const asker = { kind: "mark", request: ulid(clock.now(), random), by: user } as const;

  let [runs, nodes] = [0, 0];
  let refusal: string | undefined;
  await withWindUp(control, (windUp) => {
    const remaining = partitions.values();
    const lane = async (): Promise<void> => {
      for (const partition of remaining) {
        const marked = await markRun(control, { graph, partition }, marking, asker);
        if (typeof marked === "string") refusal ??= marked;
        else if (marked > 0) {
          [runs, nodes] = [runs + 1, nodes + marked];
          await windUp({ graph, partition });
        }
        if (refusal) return;
      }
    };
    // A mark notes the version of the partition before it.
    return Promise.all(Array.from({ length: readsOwnPast(timeline) ? 1 : runsAtOnce }, lane));
  });
  const outcome = refusal
    ? ({ kind: "refused", reason: clauses(refusal, runs > 0 && `${plural(runs, "other run")} got marked`) } as const)
    : ({ kind: "marked", runs, nodes } as const);
  return {
    ...range,
    warning,
    ...(await putReceipt(control, asker.request, { kind: "mark", graph, ...range, node }, outcome)),
  };
}
