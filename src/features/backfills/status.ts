import type { BackfillRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { backfillTerms } from "../../core/runs/backfill.js";
import type { BackfillStatus } from "../../core/statuses.js";
import { formatOptionalTime, formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";

export async function allBackfills({ records }: AppContext): Promise<[id: string, record: BackfillRecord][]> {
  return (await records.backfills.list({ pattern: keyPatterns.backfills })).map(({ key, value }) => [
    lastKeyPart(key),
    value,
  ]);
}

export const activeBackfills = async (app: AppContext, graph: string): Promise<Map<string, BackfillRecord>> =>
  new Map((await allBackfills(app)).filter(([, record]) => record.graph === graph && record.state === "active"));

export const runsBegun = ({ open, settled }: BackfillRecord): number =>
  open.length + settled.complete + settled.failed + settled.cancelled;

export function backfillStatus(id: string, record: BackfillRecord): BackfillStatus {
  const { graph, from, to, state, planned, open, settled, by, error, requested_at_ms, settled_at_ms } = record;
  const begun = runsBegun(record);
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
    settled_at: formatOptionalTime(settled_at_ms),
    error,
  };
}

/** Returns the status of every backfill, oldest first. */
export async function listBackfills(app: AppContext): Promise<BackfillStatus[]> {
  const backfills = (await allBackfills(app)).sort(([, a], [, b]) => a.requested_at_ms - b.requested_at_ms);
  return backfills.map(([id, record]) => backfillStatus(id, record));
}
