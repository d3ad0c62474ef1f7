// Which answers are worth another try, and when.
import type { IncomingHttpHeaders } from "node:http";

export const isTransientStatus = (status: number): boolean => status >= 500 || status === 408 || status === 429;

/** The oldest form of an HTTP date names no zone, and means GMT. */
const parseDate = (text = ""): number => Date.parse(/\d\d:\d\d:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);

/** `Retry-After` holds seconds or a date. A date counts from the server's own, since the two clocks may differ. */
export function retryAfterMs(headers: IncomingHttpHeaders, nowMs: number): number | undefined {
  const text = [headers["retry-after"] ?? ""].flat()[0]?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text) * 1000);
  const ms = /[a-z]/i.test(text) ? parseDate(text) - (parseDate(headers.date) || nowMs) : Number.NaN;
  return ms >= 0 ? ms : undefined;
}
