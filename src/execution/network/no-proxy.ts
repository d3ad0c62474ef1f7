// Parses NO_PROXY. It accepts curl's syntax, and also a port and a leading `*.`.
import { BlockList, isIP } from "node:net";
import { domainToASCII } from "node:url";

type Rule = (host: string, port: number) => boolean;

/** Returns a URL's host as a socket takes it: an IPv6 address has no brackets. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[(.*)\]$/, "$1");

export const portOf = ({ port, protocol }: URL): number => Number(port || (protocol === "https:" ? 443 : 80));

function rangeRule(address: string, bits: string | undefined): Rule {
  const version = isIP(address);
  const [family, width] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (Number(bits) > width) return () => false;
  const range = new BlockList();
  range.addSubnet(address, Number(bits ?? width), family);
  return (host) => isIP(host) === version && range.check(host, family);
}

function nameRule(written: string): Rule {
  const name = domainToASCII(written.replace(/^\*?\./, "").replace(/\.$/, ""));
  return (host) => name !== "" && !isIP(host) && (host === name || host.endsWith(`.${name}`));
}

function ruleOf(entry: string): Rule {
  if (entry === "*") return () => true;
  const [, target = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  const [, address = "", bits] = /^\[?([^\]/]*)\]?(?:\/(\d+))?$/.exec(target) ?? [];
  const rule = isIP(address) ? rangeRule(address, bits) : nameRule(bits === undefined ? address : "");
  return port === undefined ? rule : (host, at) => at === Number(port) && rule(host, at);
}

/** Returns a test of whether `list` exempts a URL. As in curl, a name is not resolved to compare it with a range. */
export function parseNoProxy(list: string): (url: URL) => boolean {
  const rules = (list.match(/[^\s,]+/g) ?? []).map(ruleOf);
  return (url) => rules.some((rule) => rule(hostOf(url).replace(/\.$/, ""), portOf(url)));
}
