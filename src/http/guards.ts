// The checks and limits that apply to every request before it reaches a route.
import type { IncomingMessage } from "node:http";
import type { MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { formatBytes, limits } from "../core/limits.js";
import { quote } from "../util/text.js";
import { isLoopback, isOwnHost, type ListenAddress } from "./address.js";
import { HttpError } from "./problems.js";
import type { Env } from "./route.js";

const self = ["'self'"];
const none = ["'none'"];

export const safeHeaders = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: none,
    scriptSrc: self,
    styleSrc: self,
    fontSrc: self,
    imgSrc: self,
    connectSrc: self,
    workerSrc: self,
    baseUri: self,
    formAction: none,
    frameAncestors: none,
  },
  xFrameOptions: "DENY",
  // With no-referrer, a browser may send "null" as the origin of our own pages.
  referrerPolicy: "same-origin",
  // The proxy terminates TLS, so HSTS is its decision.
  strictTransportSecurity: false,
});

/** Refuses requests whose Host or Origin is not this server's. */
export function checkHostAndOrigin(address: ListenAddress, publicUrls: readonly URL[]): MiddlewareHandler<Env> {
  const hint = "if that is this server's address, give it as --public-url";
  return (context, next) => {
    const host = context.req.header("host") ?? "";
    const requested =
      /^[\w.:[\]-]+$/.test(host) && URL.canParse(`http://${host}`) ? new URL(`http://${host}`) : undefined;
    // A monitor uses a service name that the server cannot know. These paths reveal nothing without a token.
    const isMonitor = !isLoopback(address.host) && ["/metrics", "/healthz"].includes(context.req.path);
    if (!requested || !(isMonitor || isOwnHost(requested.hostname, address, publicUrls)))
      throw new HttpError(403, `the Host ${quote(host)} is refused; ${hint}`);
    const origin = context.req.header("origin");
    const isOwn = (url: URL): boolean => url.origin === origin;
    if (origin !== undefined && !publicUrls.some(isOwn) && origin.replace(/^https?:\/\//, "") !== requested.host)
      throw new HttpError(403, `the Origin ${quote(origin)} is refused; ${hint}`);
    return next();
  };
}

export async function readBody(incoming: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    length += chunk.length;
    if (length > limits.requestBodyBytes)
      throw new HttpError(413, `the body is past the limit of ${formatBytes(limits.requestBodyBytes)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/**
 * Returns a wrapper that limits how many requests wait for the store, and for how long. A daemon's store calls wait out
 * an outage, so requests would otherwise pile up.
 */
export function requestLimiter(): <T>(work: () => Promise<T>) => Promise<T> {
  let unanswered = 0;
  const busy = (message: string): HttpError => new HttpError(503, message, { headers: { "retry-after": "5" } });
  return (work) =>
    new Promise((resolve, reject) => {
      if (unanswered >= limits.requestsAtOnce)
        return reject(busy(`${unanswered} requests are waiting for the store; try again`));
      unanswered++;
      const late = `the store has not answered in ${limits.storeWaitMs / 1000} seconds; a requested change may still be applied`;
      const timer = setTimeout(() => reject(busy(late)), limits.storeWaitMs).unref();
      work()
        .then(resolve, reject)
        .finally(() => {
          unanswered--;
          clearTimeout(timer);
        });
    });
}
