// The `http` operator sends one request, and outputs the response.

import { unescape as percentDecode } from "node:querystring";
import type { Dispatcher } from "undici";
import type { ParamsOf } from "../../core/graph/operators.js";
import { limits } from "../../core/limits.js";
import type { Clock, Environment } from "../../core/platform.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { decode, encodingOf } from "../../platform/network/charset.js";
import { decompressed, UndecodableError } from "../../platform/network/compression.js";
import { Dispatchers } from "../../platform/network/dispatchers.js";
import { MalformedError, parseUrl, send } from "../../platform/network/request.js";
import { isTransientStatus, retryAfterMs } from "../../platform/network/retry-after.js";
import { errorCode, messageOf, TaskError } from "../../util/errors.js";
import { isBlank, type Json, jsonNull, jsonObject, jsonOf, tryCanonicalJson } from "../../util/json/text.js";
import { withDeadline } from "../deadline.js";
import { OutputBuffer, permanent, tooLarge, transient } from "../output.js";

const errorBodyBytes = 512;
const redirectStatuses = [301, 302, 303, 307, 308];

function bodyValue(text: string): Json {
  return isBlank(text) ? jsonNull : (tryCanonicalJson(text) ?? jsonOf(text));
}

async function success(response: Dispatcher.ResponseData, label: string): Promise<AttemptResult> {
  const body = new OutputBuffer();
  await body.addAll(decompressed(response));
  if (body.overflows) return tooLarge(`${label}: the response`);
  const bytes = body.bytes();
  const encoding = encodingOf(bytes, response.headers["content-type"]);
  let text: string;
  try {
    text = decode(bytes, encoding, { fatal: true });
  } catch {
    return permanent(
      `${label}: status ${response.statusCode}, but the response is not ${encoding} text; ` +
        "to keep its bytes, save it to a file with a program such as curl",
    );
  }
  const output = jsonObject([
    ["body", bodyValue(text)],
    ["status", jsonOf(response.statusCode)],
  ]);
  const isTooLarge = Buffer.byteLength(output) > limits.outputBytes;
  return isTooLarge ? tooLarge(`${label}: the response`) : { kind: "succeeded", output };
}

/** Returns the end of an error response's body. An unreadable body is left out, since only the status matters. */
async function errorBody(
  response: Dispatcher.ResponseData,
  redirectedTo: URL | undefined,
  { mask }: Attempt,
): Promise<string> {
  const body = new OutputBuffer();
  await body.addAll(decompressed(response)).catch(() => {});
  const bytes = body.bytes();
  const text = decode(bytes, encodingOf(bytes, response.headers["content-type"]), { fatal: false });
  // A redirect often leads to a signed URL, and an error page may repeat its query.
  const values = redirectedTo?.search.split(/[?&]/).map((pair) => pair.slice(pair.indexOf("=") + 1)) ?? [];
  const forms = values.filter(({ length }) => length >= 8).flatMap((value) => [value, percentDecode(value)]);
  const shown = forms.reduce((rest, value) => rest.replaceAll(value, "***"), mask(text));
  return Buffer.from(shown).subarray(-errorBodyBytes).toString().trim();
}

function failureOf(error: unknown, label: string): AttemptResult {
  if (error instanceof TaskError) throw error;
  const code = errorCode(error) ?? "";
  if (code === "UND_ERR_RES_EXCEEDED_MAX_SIZE") return tooLarge(`${label}: the response`);
  if (/^(Z_|ERR__ERROR_|ZSTD_)/.test(code))
    return transient(`${label}: the response cannot be decompressed (${messageOf(error)})`);
  const isPermanent =
    error instanceof MalformedError ||
    error instanceof UndecodableError ||
    /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT)/.test(code);
  return (isPermanent ? permanent : transient)(`${label}: ${messageOf(error) || code}`);
}

export class HttpOperator {
  private readonly dispatchers: Dispatchers;

  constructor(
    private readonly clock: Clock,
    env: Environment,
  ) {
    this.dispatchers = new Dispatchers(env);
  }

  async run(attempt: Attempt<ParamsOf<"http">>): Promise<AttemptResult> {
    const { url, method, timeout } = attempt.params;
    const label = `${method} ${attempt.mask(url).replace(/^([^/]*\/\/[^/:@]*):[^/]*@/, "$1:***@")}`;
    attempt.throttle.started(this);
    const result = await withDeadline(this.clock, timeout.ms, attempt.signal, (signal) =>
      this.exchange(attempt, label, signal),
    ).catch((error) => failureOf(error, label));
    return result === "timeout" ? transient(`${label}: timed out after ${timeout.text}`) : result;
  }

  close(): Promise<void> {
    return this.dispatchers.close();
  }

  private async exchange(
    attempt: Attempt<ParamsOf<"http">>,
    label: string,
    signal: AbortSignal,
  ): Promise<AttemptResult> {
    const { url, method, headers, body } = attempt.params;
    const isSecret = (value: string): boolean => attempt.mask(value) !== value;
    const { response, redirectedTo } = await send(
      { url: parseUrl(url), method, headers, body },
      { dispatchers: this.dispatchers, signal, redirectStatuses, isSecret },
    );
    const status = response.statusCode;
    attempt.log.write(`${label}: status ${status}\n`);
    if (status >= 200 && status < 300) return success(response, label);
    const detail = await errorBody(response, redirectedTo, attempt);
    const error = `${label}: status ${status}${detail && `: ${detail}`}`;
    const askedMs = retryAfterMs(response.headers, this.clock.now());
    // A server that refuses too many requests and names a wait has found no fault, so that uses no retry.
    const isPutOff = status === 429 && askedMs !== undefined;
    const cause = isPutOff ? "later" : isTransientStatus(status) ? "transient" : "permanent";
    return { kind: "failed", error, cause, retryAfterMs: askedMs };
  }
}
