// Removes old runs. A run is marked expired before its records are deleted, so that no operation changes it.

import type { ExpiringRecord, Head, RunName, RunRecord, Versioned } from "../../core/records/records.js";
import { blobNames, keyPatterns, lastKeyPart, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import { leaseHolder } from "../../engine/coordination/lease-holders.js";
import { noSync } from "../../storage/records/records.js";
import { resultKeysOf } from "../../storage/records/result-keys.js";
import type { TypedEntry } from "../../storage/records/typed-bucket.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import type { AppContext } from "../context.js";

/** Marks a run as expired. Returns false if the run turns out to be in use. */
export async function expire(
  { records, platform }: AppContext,
  name: RunName,
  run: Versioned<RunRecord>,
): Promise<boolean> {
  const isOpen = (await records.open.list({ pattern: keyPatterns.open(name), limit: 1 })).length > 0;
  if (isOpen || (await leaseHolder(records, platform, storeKeys.runLease(name)))) return false;
  const { definition, id, state } = run.value;
  // This is a separate record, since `start` may replace the run's own before everything is deleted.
  await records.expiring.put(storeKeys.expiring(id), { ...name, definitions: definitionsOf(run.value) }, noSync);
  const { requested_at_ms, settled_at_ms, epoch, cancels, bounds, item, only, fired_at_ms } = run.value;
  const kept = { settled_at_ms, id, epoch, cancels, bounds, item, only, fired_at_ms };
  const remains = { definition, requested_at_ms, state: "expired", ended_as: state, ...kept } as const;
  return (await records.runs.update(storeKeys.run(name), remains, run.revision)) !== "conflict";
}

/** How many records are read at once. Each may contain an output. */
const recordsAtOnce = 64;

const isIn = (pointer: Head["last_good"], runId: string): boolean => pointer?.id.startsWith(`${runId}.`) === true;

const pointsInto = (head: Head | undefined, runId: string): head is Head =>
  isIn(head?.last_good, runId) || isIn(head?.last_failure, runId);

const withoutPointersInto = (head: Head, runId: string): Head => ({
  ...head,
  last_good: isIn(head.last_good, runId) ? undefined : head.last_good,
  last_failure: isIn(head.last_failure, runId) ? undefined : head.last_failure,
});

/** Checks whether another run's head points at one of the run's results, as when an asset has moved to another graph. */
export async function isPointedAt(app: AppContext, name: RunName, run: RunRecord): Promise<boolean> {
  const keys = await resultKeysOf(app.records, { ...name, definitions: definitionsOf(run) });
  const pointsHere = async (key: string): Promise<boolean> => {
    const head = await app.records.outcomes.read(key);
    return head?.run !== run.id && pointsInto(head, run.id);
  };
  const ofAssets = [...keys].filter((key) => {
    const parsed = parseStoreKey(key);
    return parsed.kind === "record" && parsed.asset !== undefined;
  });
  return (await mapConcurrently(ofAssets, pointsHere, recordsAtOnce)).includes(true);
}

async function removeRecords(app: AppContext, runId: string, run: ExpiringRecord): Promise<void> {
  const { outcomes, raw } = app.records;
  const removeOwn = async (key: string): Promise<void> => {
    const record = await outcomes.get(key);
    if (record?.value.run === runId) await outcomes.delete(key, { expect: record.revision, sync: false });
    else if (pointsInto(record?.value, runId))
      await outcomes.modify(key, (head) => (pointsInto(head, runId) ? withoutPointersInto(head, runId) : undefined));
  };
  await mapConcurrently([...(await resultKeysOf(app.records, run))], removeOwn, recordsAtOnce);
  await raw.delete(storeKeys.alertedRun(runId), noSync);

  for (const pattern of [keyPatterns.taskStates(runId), keyPatterns.history(runId), keyPatterns.epochs(runId)]) {
    for await (const page of raw.scan(pattern)) await Promise.all(page.map(({ key }) => raw.delete(key, noSync)));
  }
}

async function purge(app: AppContext, entries: readonly TypedEntry<ExpiringRecord>[]): Promise<void> {
  const { records } = app;
  const purging = entries.map(async (expiring) => {
    const runId = lastKeyPart(expiring.key);
    const run = await records.getRun(expiring.value);
    // The `expiring` entry stays, since its writer may be about to mark the run.
    if (run?.id === runId && run.state !== "expired") return [];
    await removeRecords(app, runId, expiring.value);
    // Until the partition ends, the provisional entry may belong to a run that is about to replace this one.
    const entry = await records.provisional.get(storeKeys.provisional(expiring.value));
    if (entry && (!run || run.id === runId) && entry.value.end_ms <= app.platform.clock.now())
      await records.provisional.delete(entry.key, { expect: entry.revision, sync: false });
    return [expiring];
  });
  const purged = (await Promise.all(purging)).flat();
  const prefixes = purged.map(({ key }) => blobNames.ofRun(lastKeyPart(key)));
  await records.logs.removeUnder(prefixes);
  await records.blobs.removeUnder(prefixes);
  await Promise.all(purged.map(({ key, revision }) => records.expiring.delete(key, { expect: revision, sync: false })));
}

const runsAtOnce = 50;

/** Deletes the records and blobs of expired runs, including what a crash left behind. */
export async function purgeExpired(app: AppContext & { readonly signal?: AbortSignal }): Promise<void> {
  for await (const page of app.records.expiring.scan(keyPatterns.expiring)) {
    for (let at = 0; at < page.length; at += runsAtOnce) {
      if (app.signal?.aborted) return;
      await purge(app, page.slice(at, at + runsAtOnce));
    }
  }
}

/** Deletes the request records and finished backfills from before a time. */
export async function removeOldRequests({ records }: AppContext, beforeMs: number): Promise<void> {
  for (const { key, value } of await records.backfills.list({ pattern: keyPatterns.backfills })) {
    if ((value.settled_at_ms ?? Infinity) < beforeMs) await records.backfills.delete(key, noSync);
  }
  // The store keys of requests sort by time.
  for await (const page of records.requests.scan(keyPatterns.requests)) {
    const old = page.filter(({ value }) => value.handled_at_ms < beforeMs);
    await Promise.all(old.map(({ key }) => records.requests.delete(key, noSync)));
    if (old.length < page.length) return;
  }
}
