// Removes the definitions that nothing has used for a day, with the bundles and shipped files that only they used.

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

/** Removes old definitions that are not in `used`. Returns how many were removed, and the unused ones that remain. */
export async function removeUnusedDefinitions(
  context: JobContext,
  used: ReadonlySet<string>,
  before: RetentionRecord["unused"],
): Promise<{ removed: number; unused: RetentionRecord["unused"] }> {
  const { records, platform } = context;
  const now = platform.clock.now();

  const unused = (await storedHashes(context, blobNames.definition))
    .filter((hash) => !used.has(hash))
    .map((hash): [string, number] => [hash, Math.min(before[hash] ?? now, now)]);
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
