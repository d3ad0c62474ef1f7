import type { IncomingHttpHeaders } from "node:http";

export const isTransientStatus = (status: number): boolean => status >= 500 || status === 408 || status === 429;

/** Parses an HTTP date. The oldest form names no zone, and means GMT. */
export const parseDate = (text = ""): number => Date.parse(/\d\d:\d\d:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);

/** Returns the wait that `Retry-After` asks for. A date counts from the server's `Date`, since clocks may differ. */
export function retryAfterMs(headers: IncomingHttpHeaders, nowMs: number): number | undefined {
  const text = [headers["retry-after"] ?? ""].flat()[0]?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text) * 1000);
  const ms = /[a-z]/i.test(text) ? parseDate(text) - (parseDate(headers.date) || nowMs) : Number.NaN;
  return ms >= 0 ? ms : undefined;
}
