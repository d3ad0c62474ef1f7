import type { RequestRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";

export interface RequestStatus extends Omit<RequestRecord, "handled_at_ms"> {
  readonly id: string;
  readonly handled_at: string;
}

/** Lists who asked for each operation, newest first, starting at the id `upTo`. */
export async function listRequests({ records }: AppContext, limit: number, upTo = "~"): Promise<RequestStatus[]> {
  const entries = await records.requests.list({
    pattern: keyPatterns.requests,
    from: storeKeys.request(upTo),
    reverse: true,
    limit,
  });
  return entries.map(({ key, value: { handled_at_ms, ...rest } }) => ({
    id: lastKeyPart(key),
    ...rest,
    handled_at: formatTime(handled_at_ms),
  }));
}
