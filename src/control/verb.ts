// A verb is one conditional write to a run's record, made by whoever asks. So it works with no scheduler up,
// and of two at once the second decides again from what the first left.

import type { Definition } from "../definition/definition.js";
import { randomId, ulid } from "../model/ids.js";
import { keys } from "../model/keys.js";
import { limits } from "../model/limits.js";
import type { Counts, EpochRecord, Request, RequestOutcome, RunName, RunRecord } from "../model/records.js";
import { nextCounts } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import { boundsIn } from "../model/timeline.js";
import { type Vars, varsFor } from "../model/vars.js";
import { ordered } from "../records/records.js";
import { storeCounts } from "../records/values.js";
import type { Control } from "./control.js";

export interface Receipt {
  readonly id: string;
  readonly outcome: RequestOutcome;
  /** For whoever asked. It is not stored. */
  readonly warning?: string | undefined;
}

export interface Applied {
  readonly run: RunRecord;
  readonly raised: Counts;
}

export type Asker = Pick<EpochRecord, "request" | "kind" | "by">;

export function newRun(
  { world }: Control,
  { graph, hash }: Pick<Definition, "graph" | "hash">,
  partition: string,
  vars?: Vars,
): RunRecord {
  return {
    definition: hash,
    requested_at_ms: world.clock.now(),
    state: "active",
    id: randomId(world.random),
    epoch: 0,
    cancels: 0,
    format: 2,
    bounds: boundsIn(graph, partition),
    ...varsFor(graph, undefined, vars),
  };
}

/** False if the run is no longer at `revision`. A crash after the index entry leaves one that a scheduler clears. */
export async function writeRun(
  { records, world }: Control,
  name: RunName,
  run: RunRecord,
  revision: number,
): Promise<boolean> {
  const [at_ms, end_ms = -Infinity] = [world.clock.now(), run.bounds?.end_ms];
  if (at_ms < end_ms) await records.provisional.put(keys.provisional(name), { end_ms }, ordered);
  await records.open.put(keys.open(name, revision), { at_ms }, ordered);
  return (await records.runs.update(keys.run(name), run, revision)) !== "conflict";
}

/** Begins the run's next epoch, with these nodes' counts raised. Undefined if the run has changed since `view`. */
export async function changeRun(
  control: Control,
  view: RunView,
  fields: Partial<RunRecord>,
  raise: Iterable<string> = [],
): Promise<Applied | undefined> {
  const raised = nextCounts(view.counts, raise);
  const counts = await storeCounts(control.records.blobs, view.run.id, new Map([...view.counts, ...raised]));
  const run = {
    ...view.run,
    settled_at_ms: undefined,
    has_skips: undefined,
    ...fields,
    ...counts,
    epoch: view.run.epoch + 1,
  };
  return (await writeRun(control, view.ref, run, view.revision)) ? { run, raised } : undefined;
}

export async function noteEpoch({ records }: Control, asker: Asker, { run, raised }: Applied): Promise<void> {
  const counts = await storeCounts(records.blobs, run.id, raised);
  await records.epochs.put(keys.epoch(run.id, run.epoch), { ...asker, ...counts }, ordered);
}

/** A receipt holds two such lists. */
function firstOf(partitions: readonly string[]): string[] {
  let room = limits.stateValueBytes / 3;
  return partitions.slice(0, limits.pageItems).filter((partition) => {
    room -= Buffer.byteLength(JSON.stringify(partition));
    return room > 0;
  });
}

/** A start for thousands of keys would not fit a record. */
const abridged = <T extends Request | RequestOutcome>(each: T): T =>
  "partitions" in each ? { ...each, partitions: firstOf(each.partitions) } : each;

/** Notes who asked for what. Nothing depends on it, so a crash before it loses only that. */
export async function putReceipt(
  { records, world }: Control,
  id: string,
  request: Request,
  outcome: RequestOutcome,
): Promise<Receipt> {
  await records.requests.put(keys.request(id), {
    request: abridged(request),
    handled_at_ms: world.clock.now(),
    outcome: abridged(outcome),
    by: world.user,
  });
  return { id, outcome };
}

export async function leaveReceipt(
  control: Control,
  request: Request,
  outcome: RequestOutcome,
  applied?: Applied,
): Promise<Receipt> {
  const { clock, random, user } = control.world;
  const id = ulid(clock.now(), random);
  if (applied) await noteEpoch(control, { request: id, kind: request.kind, by: user }, applied);
  return putReceipt(control, id, request, outcome);
}

export function refuse(control: Control, request: Request, reason: string): Promise<Receipt> {
  return leaveReceipt(control, request, { kind: "refused", reason });
}
