import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import { codeOf, messageOf, TaskError } from "../model/errors.js";
import { isBlank, type Json, jsonNull, jsonObject, jsonOf, tryCanonicalJson } from "../model/json.js";
import { limits } from "../model/limits.js";
import type { HttpParams, Pairs } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import type { Clock, Environment } from "../model/world.js";
import { withDeadline } from "./deadline.js";
import { Collected, permanent, tooLarge, transient } from "./output.js";

const errorBodyBytes = 512;

interface Request {
  readonly url: URL;
  readonly method: string;
  readonly headers: Pairs<string>;
  readonly body: string | undefined;
}

/** The request cannot be made as written. */
class Malformed extends Error {}

export function dispatcherFor(env: Environment): Dispatcher {
  const proxy = (name: string): string => {
    const address = env[name] || env[name.toUpperCase()] || env.all_proxy || env.ALL_PROXY || "";
    return address === "" || address.includes("://") ? address : `http://${address}`;
  };
  // The node's `timeout` is the only limit on an exchange.
  const options = { headersTimeout: 0, bodyTimeout: 0, connect: { timeout: 0 } };
  const [httpProxy, httpsProxy] = [proxy("http_proxy"), proxy("https_proxy")];
  if (!httpProxy && !httpsProxy) return new Agent(options);
  try {
    const proxies = { httpProxy, httpsProxy, noProxy: env.no_proxy ?? env.NO_PROXY ?? "", proxyTunnel: false };
    return new EnvHttpProxyAgent({ ...options, ...proxies });
  } catch (error) {
    throw new TaskError(`the proxy variables (HTTP_PROXY, HTTPS_PROXY, ALL_PROXY) cannot be used: ${messageOf(error)}`);
  }
}

function parseUrl(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new Malformed(
    base ? "it redirects to something that is not an HTTP URL" : "this is not an http:// or https:// URL",
  );
}

function without(headers: Pairs<string>, names: RegExp): Pairs<string> {
  return headers.filter(([name]) => !names.test(name));
}

export function wireHeaders({ url, headers }: Pick<Request, "url" | "headers">): string[] {
  const has = (name: string): boolean => headers.some(([written]) => written.toLowerCase() === name);
  // Header bytes go out as Latin-1, so this sends UTF-8.
  const wire = headers.flatMap(([name, value]) => [name, Buffer.from(value).toString("latin1")]);
  if (!has("accept")) wire.push("accept", "*/*");
  if ((url.username || url.password) && !has("authorization")) {
    wire.push(
      "authorization",
      `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`), "latin1").toString("base64")}`,
    );
  }
  return wire;
}

function redirected(from: Request, status: number, location: string, { mask }: Attempt): Request {
  const url = parseUrl(location, from.url);
  const forStrangers = without(from.headers, /^(authorization|cookie|host)$/i).filter(
    ([, value]) => mask(value) === value,
  );
  const headers = url.origin === from.url.origin ? from.headers : forStrangers;
  const becomesGet = status === 303 ? from.method !== "HEAD" : status < 303 && from.method === "POST";
  if (!becomesGet) return { ...from, url, headers };
  return { url, method: "GET", headers: without(headers, /^content-/i), body: undefined };
}

async function exchange(
  first: Request,
  dispatcher: Dispatcher,
  attempt: Attempt,
  signal: AbortSignal,
): Promise<[number, Collected]> {
  for (let next = first, redirects = 0; ; redirects++) {
    const { url, method, body } = next;
    const target = url.origin + url.pathname + url.search;
    const response = await request(target, { method, headers: wireHeaders(next), body, dispatcher, signal });
    const { statusCode: status, headers } = response;
    if ([301, 302, 303, 307, 308].includes(status) && typeof headers.location === "string") {
      await response.body.dump();
      if (redirects === limits.redirects) throw new Malformed(`it redirects more than ${limits.redirects} times`);
      next = redirected(next, status, headers.location, attempt);
      continue;
    }
    const collected = new Collected();
    await collected.addAll(response.body);
    return [status, collected];
  }
}

function bodyValue(text: string): Json {
  return isBlank(text) ? jsonNull : (tryCanonicalJson(text) ?? jsonOf(text));
}

function endingOf(status: number, body: Collected, label: string, attempt: Attempt): Ending {
  const text = body.bytes().toString();
  if (status >= 200 && status < 300) {
    const output = jsonObject([
      ["body", bodyValue(text)],
      ["status", jsonOf(status)],
    ]);
    const isTooLarge = body.overflows || Buffer.byteLength(output) > limits.outputBytes;
    return isTooLarge ? tooLarge(`${label}: the response`) : { kind: "succeeded", output };
  }
  const tail = Buffer.from(attempt.mask(text)).subarray(-errorBodyBytes).toString().trim();
  return (status >= 500 || status === 429 ? transient : permanent)(`${label}: status ${status}${tail && `: ${tail}`}`);
}

export class HttpOperator {
  private dispatcher: Dispatcher | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly env: Environment,
  ) {}

  async run(attempt: Attempt<HttpParams>): Promise<Ending> {
    const { url, method, headers, body, timeout } = attempt.params;
    const label = `${method} ${attempt.mask(url).replace(/^([^/]*\/\/[^/:@]*):[^/]*@/, "$1:***@")}`;
    this.dispatcher ??= dispatcherFor(this.env);
    const { dispatcher } = this;
    try {
      const first = { url: parseUrl(url), method, headers, body };
      const answer = await withDeadline(this.clock, timeout.ms, attempt.signal, (signal) =>
        exchange(first, dispatcher, attempt, signal),
      );
      if (answer === "timeout") return transient(`${label}: timed out after ${timeout.text}`);
      attempt.log.write(`${label}: status ${answer[0]}\n`);
      return endingOf(...answer, label, attempt);
    } catch (error) {
      const code = codeOf(error) ?? "";
      const isMalformed = error instanceof Malformed || /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT)/.test(code);
      return (isMalformed ? permanent : transient)(`${label}: ${messageOf(error) || code}`);
    }
  }

  async close(): Promise<void> {
    await this.dispatcher?.destroy();
  }
}
