// Removes the definitions that nothing has used for a day, with the bundles and shipped files that only they used,
// and likewise the blobs of baselines that were replaced.

import type { RetentionRecord } from "../../core/records/records.js";
import { blobNames, keyPatterns, parseStoreKey } from "../../core/records/store-keys.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { dayMs } from "../../util/time/zones.js";
import type { JobContext } from "../job-context.js";

/** How many unused definitions are recorded. The rest are handled in later passes. */
const candidatesMax = 2000;

/** Returns the hashes of the stored blobs of one kind. */
export async function storedHashes({ records }: JobContext, nameOf: (hash: string) => string): Promise<string[]> {
  const prefix = nameOf("");
  return (await records.blobs.names(prefix)).map((name) => name.slice(prefix.length));
}

async function removeParts(context: JobContext, beforeMs: number): Promise<void> {
  const { blobs, definitions } = context.records;
  const unused = new Set<string>();
  for (const nameOf of [blobNames.bundle, blobNames.files])
    for (const name of await blobs.names(nameOf(""))) unused.add(name);
  for (const hash of unused.size > 0 ? await storedHashes(context, blobNames.definition) : []) {
    const parts = await definitions.blobsOf(hash).catch(ignoreUnreadable);
    // A damaged definition may name any of them.
    if (!parts) return;
    for (const name of parts) unused.delete(name);
  }
  for (const name of unused) await blobs.removeIfOlder(name, beforeMs);
}

type Unused = RetentionRecord["unused"];

/** Lists the stored blobs of one kind that are not in `used`, each with the time since which it is known to be unused. */
async function unusedSince(
  context: JobContext,
  nameOf: (hash: string) => string,
  used: ReadonlySet<string>,
  before: Unused,
): Promise<[hash: string, sinceMs: number][]> {
  const now = context.platform.clock.now();
  const hashes = await storedHashes(context, nameOf);
  return hashes.filter((hash) => !used.has(hash)).map((hash) => [hash, Math.min(before[hash] ?? now, now)]);
}

/** Removes the blobs that no baseline has named for a day, and returns the unused ones that remain. */
export async function removeReplacedBaselines(context: JobContext, before: Unused): Promise<Unused> {
  const { baselines, blobs } = context.records;
  const beforeMs = context.platform.clock.now() - dayMs;
  const records = await baselines.list({ pattern: keyPatterns.baselines });
  const used = new Set(records.map(({ value }) => value.blob.slice(blobNames.baseline("").length)));
  const unused = await unusedSince(context, blobNames.baseline, used, before);
  for (const [hash, sinceMs] of unused)
    if (sinceMs <= beforeMs) await blobs.removeIfOlder(blobNames.baseline(hash), beforeMs);
  return Object.fromEntries(unused.filter(([, sinceMs]) => sinceMs > beforeMs).slice(0, candidatesMax));
}

/** Removes old definitions that are not in `used`. Returns how many were removed, and the unused ones that remain. */
export async function removeUnusedDefinitions(
  context: JobContext,
  used: ReadonlySet<string>,
  before: Unused,
): Promise<{ removed: number; unused: Unused }> {
  const { records, platform } = context;
  const now = platform.clock.now();

  const unused = await unusedSince(context, blobNames.definition, used, before);
  const old = new Set(unused.flatMap(([hash, sinceMs]) => (now - sinceMs >= dayMs ? hash : [])));
  if (old.size > 0) {
    // Read first, so that a definition that is published again meanwhile has a newer revision and is not deleted.
    const publications = await records.published.list({ pattern: keyPatterns.published });
    for (const hash of old) await records.blobs.removeIfOlder(blobNames.definition(hash), now - dayMs);
    for (const hash of await storedHashes(context, blobNames.definition)) old.delete(hash);
    for (const { key, revision } of publications) {
      const name = parseStoreKey(key);
      if (name.kind === "published" && old.has(name.definition))
        await records.published.delete(key, { expect: revision });
    }
    await removeParts(context, now - dayMs);
  }
  const kept = Object.fromEntries(unused.filter(([hash]) => !old.has(hash)).slice(0, candidatesMax));
  return { removed: old.size, unused: kept };
}
