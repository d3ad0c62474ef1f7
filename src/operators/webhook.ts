// Posts JSON to an address that may be a secret, so no error shows more of it than its host.
import { type Dispatcher, request } from "undici";
import type { Post, PostResult } from "../model/alert-message.js";
import { codeOf, messageOf } from "../model/errors.js";
import { shorten } from "../model/text.js";
import type { Environment } from "../model/world.js";
import { dispatcherFor, wireHeaders } from "./http.js";

const timeoutMs = 10_000;

/** The header holds seconds, or a date. */
function retryAfterMs(header: string | string[] | undefined): number | undefined {
  const text = String(header).trim();
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return ms >= 0 ? ms : undefined;
}

async function startOf(body: AsyncIterable<Buffer>): Promise<string> {
  for await (const chunk of body) return chunk.toString("utf8", 0, 1000);
  return "";
}

export class Webhooks {
  private dispatcher: Dispatcher | undefined;

  constructor(private readonly env: Environment) {}

  async post({ url: address, headers, body }: Post): Promise<PostResult> {
    const url = new URL(address);
    try {
      this.dispatcher ??= dispatcherFor(this.env);
      const sent = Object.entries({ "content-type": "application/json", "user-agent": "freshet", ...headers });
      const answer = await request(url.origin + url.pathname + url.search, {
        method: "POST",
        headers: wireHeaders({ url, headers: sent }),
        body,
        dispatcher: this.dispatcher,
        signal: AbortSignal.timeout(timeoutMs),
      });
      const status = answer.statusCode;
      if (status >= 200 && status < 300)
        return await answer.body.dump().then(
          () => ({ kind: "sent" }),
          () => ({ kind: "sent" }),
        );
      // A server's page of errors may repeat the path.
      const said = [url.pathname, url.search]
        .filter((part) => part.length > 1)
        .reduce((text, part) => text.replaceAll(part, "***"), await startOf(answer.body));
      const words =
        status < 400
          ? "a redirect is not followed, so give the final address"
          : shorten(said.replace(/\s+/g, " ").trim(), 200);
      const error = `${url.host} answered ${status}${words && `: ${words}`}`;
      const mayPass = status >= 500 || status === 408 || status === 429;
      return mayPass
        ? { kind: "again", error, afterMs: retryAfterMs(answer.headers["retry-after"]) }
        : { kind: "refused", error };
    } catch (error) {
      const why =
        (error as Error).name === "TimeoutError"
          ? `no answer in ${timeoutMs / 1000}s`
          : messageOf(error) || codeOf(error);
      return { kind: "again", error: `${url.host}: ${why}` };
    }
  }

  async close(): Promise<void> {
    await this.dispatcher?.destroy();
  }
}
