import { STATUS_CODES } from "node:http";
import { DeniedError, LostError, StoreError } from "../storage/contract/errors.js";
import { NotFoundError, OptionError, UsageError, UserError } from "../util/errors.js";

export class HttpError extends UserError {
  constructor(
    readonly status: number,
    message: string,
    readonly extra: { readonly request?: string; readonly headers?: Readonly<Record<string, string>> } = {},
  ) {
    super(message);
  }
}

function statusOf(error: UserError): number {
  if (error instanceof HttpError) return error.status;
  if (error instanceof NotFoundError || error instanceof LostError) return 404;
  if (error instanceof UsageError) return 400;
  if (error instanceof DeniedError) return 403;
  return error instanceof StoreError ? 503 : 409;
}

const detailOf = (error: UserError): string =>
  error instanceof OptionError ? error.format((field) => `"${field}"`) : error.message;

/** Returns the RFC 9457 response for an error. The details of a bug go only to the log. */
export function problemFor(error: unknown): Response {
  const isKnown = error instanceof UserError;
  const status = isKnown ? statusOf(error) : 500;
  const detail = isKnown ? detailOf(error) : "freshet has a bug; what it recorded is safe, and its log has the details";
  const { request, headers } = error instanceof HttpError ? error.extra : {};
  return new Response(JSON.stringify({ type: "about:blank", title: STATUS_CODES[status], status, detail, request }), {
    status,
    headers: { "content-type": "application/problem+json", ...headers },
  });
}
