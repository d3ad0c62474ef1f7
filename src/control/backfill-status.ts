import { termsOf } from "../model/backfill.js";
import { formatTime } from "../model/duration.js";
import { lastName, patterns } from "../model/keys.js";
import type { BackfillRecord } from "../model/records.js";
import type { BackfillStatus } from "../model/statuses.js";
import type { Control } from "./control.js";

/** Returns a graph's active backfills, by id. */
export async function activeBackfills({ records }: Control, graph: string): Promise<Map<string, BackfillRecord>> {
  const entries = await records.backfills.list({ pattern: patterns.backfills });
  return new Map(
    entries.flatMap(({ key, value }) =>
      value.graph === graph && value.state === "active" ? [[lastName(key), value]] : [],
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
    ...termsOf(record),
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
export async function listBackfills({ records }: Control): Promise<BackfillStatus[]> {
  const entries = await records.backfills.list({ pattern: patterns.backfills });
  entries.sort((a, b) => a.value.requested_at_ms - b.value.requested_at_ms);
  return entries.map(({ key, value }) => backfillStatus(lastName(key), value));
}
