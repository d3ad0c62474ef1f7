// The `http` operator sends one request, and outputs the response.
import { unescape as percentDecode } from "node:querystring";
import type { Dispatcher } from "undici";
import { codeOf, messageOf, TaskError } from "../model/errors.js";
import { isBlank, type Json, jsonNull, jsonObject, jsonOf, tryCanonicalJson } from "../model/json.js";
import { limits } from "../model/limits.js";
import type { HttpParams } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import type { Clock, Environment } from "../model/world.js";
import { withDeadline } from "./deadline.js";
import { decode, encodingOf } from "./network/charset.js";
import { decompressed, UndecodableError } from "./network/compression.js";
import { Dispatchers } from "./network/dispatchers.js";
import { MalformedError, parseUrl, send } from "./network/request.js";
import { isTransientStatus, retryAfterMs } from "./network/retry-after.js";
import { Collected, permanent, tooLarge, transient } from "./output.js";

const errorBodyBytes = 512;
const follows = [301, 302, 303, 307, 308];

function bodyValue(text: string): Json {
  return isBlank(text) ? jsonNull : (tryCanonicalJson(text) ?? jsonOf(text));
}

async function success(response: Dispatcher.ResponseData, label: string): Promise<Ending> {
  const body = new Collected();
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
async function explanation(
  response: Dispatcher.ResponseData,
  redirectedTo: URL | undefined,
  { mask }: Attempt,
): Promise<string> {
  const body = new Collected();
  await body.addAll(decompressed(response)).catch(() => {});
  const bytes = body.bytes();
  const text = decode(bytes, encodingOf(bytes, response.headers["content-type"]), { fatal: false });
  // A redirect often leads to a signed URL, and an error page may repeat its query.
  const values = redirectedTo?.search.split(/[?&]/).map((pair) => pair.slice(pair.indexOf("=") + 1)) ?? [];
  const forms = values.filter(({ length }) => length >= 8).flatMap((value) => [value, percentDecode(value)]);
  const shown = forms.reduce((rest, value) => rest.replaceAll(value, "***"), mask(text));
  return Buffer.from(shown).subarray(-errorBodyBytes).toString().trim();
}

function failureOf(error: unknown, label: string): Ending {
  if (error instanceof TaskError) throw error;
  const code = codeOf(error) ?? "";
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

  async run(attempt: Attempt<HttpParams>): Promise<Ending> {
    const { url, method, timeout } = attempt.params;
    const label = `${method} ${attempt.mask(url).replace(/^([^/]*\/\/[^/:@]*):[^/]*@/, "$1:***@")}`;
    const ending = await withDeadline(this.clock, timeout.ms, attempt.signal, (signal) =>
      this.exchange(attempt, label, signal),
    ).catch((error) => failureOf(error, label));
    return ending === "timeout" ? transient(`${label}: timed out after ${timeout.text}`) : ending;
  }

  close(): Promise<void> {
    return this.dispatchers.close();
  }

  private async exchange(attempt: Attempt<HttpParams>, label: string, signal: AbortSignal): Promise<Ending> {
    const { url, method, headers, body } = attempt.params;
    const isSecret = (value: string): boolean => attempt.mask(value) !== value;
    const { response, redirectedTo } = await send(
      { url: parseUrl(url), method, headers, body },
      { dispatchers: this.dispatchers, signal, follows, isSecret },
    );
    const status = response.statusCode;
    attempt.log.write(`${label}: status ${status}\n`);
    if (status >= 200 && status < 300) return success(response, label);
    const said = await explanation(response, redirectedTo, attempt);
    const error = `${label}: status ${status}${said && `: ${said}`}`;
    const cause = isTransientStatus(status) ? "transient" : "permanent";
    return { kind: "failed", error, cause, retryAfterMs: retryAfterMs(response.headers, this.clock.now()) };
  }
}
