// Chooses a request's proxy from the variables that curl reads.
import { unescape as percentDecode } from "node:querystring";
import type { Environment } from "../../core/platform.js";
import { TaskError } from "../../util/errors.js";
import { parseNoProxy } from "./no-proxy.js";

export interface ProxyServer {
  /** The address without credentials, so that an error may show it. */
  readonly url: URL;
  readonly user: string;
  readonly password: string;
}

/** Returns a URL's proxy, or undefined to connect directly. @throws TaskError if its variable is unusable. */
export type ChooseProxy = (target: URL) => ProxyServer | undefined;

export const isSocks = ({ url }: ProxyServer): boolean => url.protocol.startsWith("socks");

export const headersFor = ({ user, password }: ProxyServer): Record<string, string> =>
  user || password ? { "proxy-authorization": `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` } : {};

function parseProxy(variable: string, text: string): ProxyServer {
  const address = text.includes("://") ? text : `http://${text}`;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  // With an unescaped / ? or # in a password, the user's name would be taken for the host.
  const isCut = url && (url.pathname + url.search + url.hash).includes("@");
  if (!url?.hostname || isCut || !/^(https?|socks(4a?|5h?)?):$/.test(url.protocol)) {
    throw new TaskError(
      `${variable} is not the address of a proxy; write http://host:port, or use https, socks5, socks5h, socks4 or socks4a, ` +
        "and in a password write / ? and # as %2F %3F and %23",
    );
  }
  return {
    url: new URL(`${url.protocol}//${url.host}`),
    user: percentDecode(url.username),
    password: percentDecode(url.password),
  };
}

export function proxyChooser(env: Environment): ChooseProxy {
  const firstSet = (...names: string[]): string | undefined =>
    names.flatMap((name) => [name, name.toUpperCase()]).find((name) => env[name]?.trim());
  const isExempt = parseNoProxy(env[firstSet("no_proxy") ?? ""] ?? "");
  return (target) => {
    const variable = firstSet(target.protocol === "https:" ? "https_proxy" : "http_proxy", "all_proxy");
    return variable && !isExempt(target) ? parseProxy(variable, env[variable]?.trim() ?? "") : undefined;
  };
}
