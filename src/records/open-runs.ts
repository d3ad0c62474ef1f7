// The index of runs that have work left. With it, nobody reads history to find them.
import { keys, parseKey, patterns } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import type { Clock } from "../model/world.js";
import type { Records } from "./records.js";

/** An entry whose run has not changed for this long was left by a verb that died. */
const abandonedEntryMs = 3_600_000;

/** Of one graph, or of all. Some may have settled, or never have been written. */
export async function openRuns(records: Records, graph?: string): Promise<RunName[]> {
  const names = new Map<string, RunName>();
  for (const key of await records.open.keys(patterns.open(graph ? { graph } : {}))) {
    const entry = parseKey(key);
    if (entry.kind === "open") names.set(keys.run(entry), { graph: entry.graph, partition: entry.partition });
  }
  return [...names.values()];
}

/** An entry at the settled revision, or a later one, is from a verb that may be about to reopen the run. */
export async function closeEntries(
  records: Records,
  clock: Clock,
  name: RunName,
  settledRevision: number,
): Promise<void> {
  for (const { key, value, revision } of await records.open.list({ pattern: patterns.open(name) })) {
    const entry = parseKey(key);
    const isAbandoned = clock.now() - value.at_ms > abandonedEntryMs;
    if (entry.kind === "open" && (entry.revision < settledRevision || isAbandoned)) {
      await records.open.delete(key, { expect: revision, ordered: true });
    }
  }
}
