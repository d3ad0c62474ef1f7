import type { BackfillRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { backfillTerms } from "../../core/runs/backfill.js";
import type { BackfillStatus } from "../../core/statuses.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";

/** Returns a graph's active backfills, by id. */
export async function activeBackfills({ records }: AppContext, graph: string): Promise<Map<string, BackfillRecord>> {
  const entries = await records.backfills.list({ pattern: keyPatterns.backfills });
  return new Map(
    entries.flatMap(({ key, value }) =>
      value.graph === graph && value.state === "active" ? [[lastKeyPart(key), value]] : [],
    ),
  );
}

export function backfillStatus(id: string, record: BackfillRecord): BackfillStatus {
  const { graph, from, to, state, planned, open, settled, by, error, requested_at_ms, settled_at_ms } = record;
  const begun = open.length + settled.complete + settled.failed + settled.cancelled;
  return {
    backfill: id,
    graph,
    from,
    to,
    ...backfillTerms(record),
    state,
    // Another operation may have run some of the planned partitions meanwhile.
    total: record.next === undefined ? begun : Math.max(planned, begun),
    active: open.length,
    ...settled,
    by,
    requested_at: formatTime(requested_at_ms),
    settled_at: settled_at_ms === undefined ? undefined : formatTime(settled_at_ms),
    error,
  };
}

/** Returns the status of every backfill, oldest first. */
export async function listBackfills({ records }: AppContext): Promise<BackfillStatus[]> {
  const entries = await records.backfills.list({ pattern: keyPatterns.backfills });
  entries.sort((a, b) => a.value.requested_at_ms - b.value.requested_at_ms);
  return entries.map(({ key, value }) => backfillStatus(lastKeyPart(key), value));
}
