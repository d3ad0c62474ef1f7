// The last good result, as reports show it beside a failure.

import type { Head } from "../../core/records/records.js";
import type { LastGood } from "../../core/statuses.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import type { Records } from "../../storage/records/records.js";
import { formatTime } from "../../util/time/duration.js";

export async function shownLastGood(records: Records, head: Head | undefined): Promise<LastGood | undefined> {
  const good = head && (await lastGoodOf(records, head));
  return good && { task_id: good.run_id, terminated_at: formatTime(good.terminated_at_ms) };
}

export const describeLastGood = ({ task_id, terminated_at }: LastGood): string => `${task_id}, made ${terminated_at}`;
