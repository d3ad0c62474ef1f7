// The server's listening address, and the host names that it answers to.
import { BlockList, isIP } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { UsageError } from "../util/errors.js";
import { quote } from "../util/text.js";

export interface ListenAddress {
  readonly host: string;
  readonly port: number;
}

export const defaultAddress: ListenAddress = { host: "127.0.0.1", port: 4747 };

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export const isLoopback = (host: string): boolean =>
  host === "localhost" || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));

export const formatAddress = ({ host, port }: ListenAddress): string =>
  `${host.includes(":") ? `[${host}]` : host}:${port}`;

/** Parses `HOST:PORT`. A port alone means loopback. @throws UsageError */
export function parseAddress(text: string): ListenAddress {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new UsageError(`${quote(text)} is not an address to listen on; write HOST:PORT, as in 127.0.0.1:4747`);
  return { host: (bracketed ?? plain)?.toLowerCase() || defaultAddress.host, port: Number(port) };
}

/** Parses the URL under which users reach the web UI. @throws UsageError */
export function parsePublicUrl(text: string, flag = "--public-url"): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname) return url;
  throw new UsageError(`${flag} must be the URL at which users open the web UI, such as https://example.com/freshet`);
}

/** Builds a sign-in link. Browsers never send the part after `#`, so no log or link preview sees the secret. */
export const signInUrl = (page: string, secret: string): string => `${page.replace(/\/?$/, "/")}#sign-in=${secret}`;

/** Checks that a host name is this server's. Any other name may be an attacker's, whose DNS points here. */
export function isOwnHost(name: string, { host }: ListenAddress, publicUrls: readonly URL[]): boolean {
  const bare = name.replace(/^\[(.*)\]$/, "$1");
  if (isLoopback(bare) || bare === host || publicUrls.some((url) => url.hostname === name)) return true;
  if (isLoopback(host)) return false;
  const interfaces = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return bare === hostname().toLowerCase() || interfaces.some(({ address }) => address === bare);
}
