// The index of runs that have work left, which saves reading history to find them.

import type { Clock } from "../../core/platform.js";
import type { RunName } from "../../core/records/records.js";
import { keyPatterns, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import type { Records } from "./records.js";

/** The age at which an entry whose run has not changed counts as left by an operation that crashed. */
const abandonedEntryMs = 3_600_000;

/** Lists the open runs of one graph, or of all. Some may have finished, or never have been written. */
export async function openRuns(records: Records, graph?: string): Promise<RunName[]> {
  const names = new Map<string, RunName>();
  for (const key of await records.open.keys(keyPatterns.open(graph ? { graph } : {}))) {
    const entry = parseStoreKey(key);
    if (entry.kind === "open") names.set(storeKeys.run(entry), { graph: entry.graph, partition: entry.partition });
  }
  return [...names.values()];
}

/** Removes a finished run's entries, except those from its last revision on: an operation may be reopening it. */
export async function removeOpenEntries(
  records: Records,
  clock: Clock,
  name: RunName,
  finalRevision: number,
): Promise<void> {
  for (const { key, value, revision } of await records.open.list({ pattern: keyPatterns.open(name) })) {
    const entry = parseStoreKey(key);
    const isAbandoned = clock.now() - value.at_ms > abandonedEntryMs;
    if (entry.kind === "open" && (entry.revision < finalRevision || isAbandoned)) {
      await records.open.delete(key, { expect: revision, sync: false });
    }
  }
}
