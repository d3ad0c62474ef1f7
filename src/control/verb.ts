// The writes that operations share. An operation is one compare-and-set of a run's record, made by the requester's own
// process. So it needs no scheduler, and of two concurrent operations the loser decides again from the new record.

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
  /** A warning for the requester, which is not stored. */
  readonly warning?: string | undefined;
}

/** A run as an operation wrote it, with the rerun counts that were raised. */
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

/**
 * Indexes a run and writes it. Returns false on a conflict. A scheduler clears any entry that a crash leaves behind.
 */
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

/** Begins a run's next epoch, raising the rerun counts of some nodes. Returns undefined if `view` is out of date. */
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

/** Stores who requested a run's current epoch, for `history`. */
export async function noteEpoch({ records }: Control, asker: Asker, { run, raised }: Applied): Promise<void> {
  const counts = await storeCounts(records.blobs, run.id, raised);
  await records.epochs.put(keys.epoch(run.id, run.epoch), { ...asker, ...counts }, ordered);
}

/** Returns the leading partitions that fit a third of a record, since a request record holds two such lists. */
function firstOf(partitions: readonly string[]): string[] {
  let room = limits.stateValueBytes / 3;
  return partitions.slice(0, limits.pageItems).filter((partition) => {
    room -= Buffer.byteLength(JSON.stringify(partition));
    return room > 0;
  });
}

/** Trims the list of partitions, since a start for thousands of partition keys would not fit a record. */
const abridged = <T extends Request | RequestOutcome>(each: T): T =>
  "partitions" in each ? { ...each, partitions: firstOf(each.partitions) } : each;

/** Stores a request record, which says who asked for what. Nothing depends on it, so a crash may safely lose it. */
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

/** Stores a request record under a new id, and links the epoch that the request began to it. */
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
