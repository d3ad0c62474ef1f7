// `mark`, from the request to the records.

import type { Control } from "../control/control.js";
import { newestRuns, noRunsOf } from "../control/find.js";
import { withKeys } from "../control/keyed.js";
import { markRun } from "../control/mark.js";
import { graphRecord } from "../control/published.js";
import { putReceipt, type Receipt, refuse } from "../control/verb.js";
import { readsOwnPast } from "../model/graph.js";
import { ulid } from "../model/ids.js";
import type { Json } from "../model/json.js";
import { clauses, plural } from "../model/text.js";
import { endedRange, listPartitions, partitionIn, type Range, rangeIn } from "../model/timeline.js";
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

/** It stops at the first refusal. What it had marked by then stays so. */
export async function mark(control: Control, asked: MarkRequest): Promise<Receipt & Range> {
  const { graph, partitions: typed, node, output } = asked;
  const { clock, random, user } = control.world;
  const hash = (await graphRecord(control, graph))?.value.definition;
  const known = hash ?? (await newestRuns(control, graph, 1))[0]?.run.definition;
  if (known === undefined) {
    const range = typeof typed === "string" ? { from: typed, to: typed } : typed;
    return {
      ...range,
      ...(await refuse(control, { kind: "mark", graph, ...range, node }, await noRunsOf(control, graph))),
    };
  }
  const timeline = await control.records.definitions.get(known);
  const times =
    typeof typed === "string"
      ? [partitionIn(timeline, typed, clock.now())]
      : listPartitions(timeline, endedRange(timeline, rangeIn(timeline, typed, clock.now()), clock.now()));
  const { partitions, note } = await withKeys(control, timeline, times, asked.keys);
  if (hash !== undefined) await note();
  const range = { from: times[0] ?? "", to: times.at(-1) ?? "" };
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
  return { ...range, ...(await putReceipt(control, asker.request, { kind: "mark", graph, ...range, node }, outcome)) };
}
