// Lists the request records, which say who asked for each operation.
import { formatTime } from "../model/duration.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { RequestRecord } from "../model/records.js";
import type { Control } from "./control.js";

export interface RequestStatus extends Omit<RequestRecord, "handled_at_ms"> {
  readonly id: string;
  readonly handled_at: string;
}

/** Lists requests, newest first, starting at the id `upTo`. */
export async function listRequests({ records }: Control, limit: number, upTo = "~"): Promise<RequestStatus[]> {
  const entries = await records.requests.list({
    pattern: patterns.requests,
    from: keys.request(upTo),
    reverse: true,
    limit,
  });
  return entries.map(({ key, value: { handled_at_ms, ...rest } }) => ({
    id: lastName(key),
    ...rest,
    handled_at: formatTime(handled_at_ms),
  }));
}
