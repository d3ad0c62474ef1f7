// Removes old runs. A run is first marked expired, so that no operation changes it, and only then loses its records.

import { blobNames, keys, lastName, patterns } from "../model/keys.js";
import type { ExpiringRecord, RunName, RunRecord, Versioned } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import { leaseHolder } from "../records/holders.js";
import { ordered } from "../records/records.js";
import type { TypedEntry } from "../records/typed-bucket.js";
import type { Control } from "./control.js";

/** Marks a run as expired. Returns false if the run turns out to be in use. */
export async function expire({ records, world }: Control, name: RunName, run: Versioned<RunRecord>): Promise<boolean> {
  const isOpen = (await records.open.list({ pattern: patterns.open(name), limit: 1 })).length > 0;
  if (isOpen || (await leaseHolder(records, world, keys.runLease(name)))) return false;
  const {
    definition,
    requested_at_ms,
    settled_at_ms,
    state,
    id,
    epoch,
    cancels,
    bounds,
    only,
    fired_at_ms,
    earlier = [],
  } = run.value;
  // This is a separate record, since `start` may replace the run's own before everything is deleted.
  await records.expiring.put(keys.expiring(id), { ...name, definitions: [...earlier, definition] }, ordered);
  const remains = {
    definition,
    requested_at_ms,
    state: "expired",
    ended_as: state,
    settled_at_ms,
    id,
    epoch,
    cancels,
    bounds,
    only,
    fired_at_ms,
  } as const;
  return (await records.runs.update(keys.run(name), remains, run.revision)) !== "conflict";
}

const recordPatterns = (run: RunName): string[] => [
  keys.record(run, { name: "*", asset: undefined }),
  keys.asset("*", run.partition),
];

/** Returns the store keys that may hold the run's results. If a definition is lost, returns all of its partition's. */
export async function recordKeys({ records }: Control, run: ExpiringRecord): Promise<Set<string>> {
  const found = new Set<string>();
  for (const hash of run.definitions) {
    const graph = await records.definitions.get(hash).catch(unlessUnreadable);
    if (!graph)
      for (const pattern of recordPatterns(run)) for (const key of await records.raw.keys(pattern)) found.add(key);
    for (const node of graph?.nodes ?? []) {
      found.add(keys.record(run, node));
      for (const asset of node.assets) found.add(keys.record(run, { name: node.name, asset }));
    }
  }
  return found;
}

/** Bounds memory, since each record may hold an output. */
const recordsAtOnce = 64;

async function removeRecords(control: Control, runId: string, run: ExpiringRecord): Promise<void> {
  const { outcomes, raw } = control.records;
  const removeOwn = async (key: string): Promise<void> => {
    const record = await outcomes.get(key);
    if (record?.value.run === runId) await outcomes.delete(key, { expect: record.revision, ordered: true });
  };
  const own = [...(await recordKeys(control, run))];
  for (let at = 0; at < own.length; at += recordsAtOnce)
    await Promise.all(own.slice(at, at + recordsAtOnce).map(removeOwn));
  await raw.delete(keys.alertedRun(runId), ordered);

  for (const pattern of [patterns.claims(runId), patterns.history(runId), patterns.epochs(runId)]) {
    for await (const page of raw.scan(pattern)) await Promise.all(page.map(({ key }) => raw.delete(key, ordered)));
  }
}

async function purge(control: Control, notes: readonly TypedEntry<ExpiringRecord>[]): Promise<void> {
  const { records } = control;
  const purging = notes.map(async (note) => {
    const runId = lastName(note.key);
    const run = (await records.runs.get(keys.run(note.value)))?.value;
    // The `expiring` entry stays, since its writer may be about to mark the run.
    if (run?.id === runId && run.state !== "expired") return [];
    await removeRecords(control, runId, note.value);
    // Until the partition ends, the provisional entry may belong to a run that is about to replace this one.
    const entry = await records.provisional.get(keys.provisional(note.value));
    if (entry && (!run || run.id === runId) && entry.value.end_ms <= control.world.clock.now())
      await records.provisional.delete(entry.key, { expect: entry.revision, ordered: true });
    return [note];
  });
  const purged = (await Promise.all(purging)).flat();
  await records.blobs.removeUnder(purged.map(({ key }) => blobNames.ofRun(lastName(key))));
  await Promise.all(
    purged.map(({ key, revision }) => records.expiring.delete(key, { expect: revision, ordered: true })),
  );
}

const runsAtOnce = 50;

/** Deletes the records and blobs of expired runs, including what a crash left behind. */
export async function purgeExpired(control: Control & { readonly signal?: AbortSignal }): Promise<void> {
  for await (const page of control.records.expiring.scan(patterns.expiring)) {
    for (let at = 0; at < page.length; at += runsAtOnce) {
      if (control.signal?.aborted) return;
      await purge(control, page.slice(at, at + runsAtOnce));
    }
  }
}

/** Deletes the request records and finished backfills from before a time. */
export async function removeOldRequests({ records }: Control, beforeMs: number): Promise<void> {
  for (const { key, value } of await records.backfills.list({ pattern: patterns.backfills })) {
    if ((value.settled_at_ms ?? Infinity) < beforeMs) await records.backfills.delete(key, ordered);
  }
  // The store keys of requests sort by time.
  for await (const page of records.requests.scan(patterns.requests)) {
    const old = page.filter(({ value }) => value.handled_at_ms < beforeMs);
    await Promise.all(old.map(({ key }) => records.requests.delete(key, ordered)));
    if (old.length < page.length) return;
  }
}
