// Validates arguments from untyped callers. A misspelt option would otherwise silently drop a condition.

import { limits } from "../core/limits.js";
import { UserError } from "../util/errors.js";
import { clauses, didYouMean, quote } from "../util/text.js";

const ttlMaxMs = limits.ttlYears * 365 * 86_400_000;

type Kind = "string" | "number" | "boolean" | "function" | "object" | "any";

export function describeArgument(value: unknown): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return `the bigint ${value}n`;
  if (Array.isArray(value)) return "an array";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}

export function checkKind(what: string, value: unknown, kind: Kind): void {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  if (kind === "any" || (kind === "object" ? isObject : typeof value === kind)) return;
  // The value may be a secret, so only its kind is shown.
  const given = value === undefined || typeof value === "object" ? describeArgument(value) : `a ${typeof value}`;
  throw new UserError(`${what} must be ${kind === "object" ? "an" : "a"} ${kind}, not ${given}`);
}

export function checkOptions(what: string, options: unknown, kinds: Readonly<Record<string, Kind>>): void {
  if (options === undefined) return;
  checkKind(what, options, "object");
  for (const [name, value] of Object.entries(options as object)) {
    const known = Object.keys(kinds);
    if (!known.includes(name)) {
      throw new UserError(
        clauses(`${what} cannot have ${quote(name)}`, didYouMean(name, known) ?? `use ${known.join(", ")}`),
      );
    }
    if (value !== undefined) checkKind(`${name} in ${what}`, value, kinds[name] as Kind);
  }
}

export function checkName(what: "module" | "state" | "node" | "bucket", name: unknown): string {
  if (typeof name === "string" && /^[\w-]+$/.test(name) && name.length <= limits.bucketNameCharacters) return name;
  throw new UserError(
    `${describeArgument(name)} is not a ${what}'s name: use up to ${limits.bucketNameCharacters} letters, digits, - and _`,
  );
}

export interface StateName {
  readonly module: string;
  readonly state: string;
  readonly bucket: string;
}

export function stateName(module: unknown, state: unknown): StateName {
  const names = { module: checkName("module", module), state: checkName("state", state) };
  return { ...names, bucket: checkName("bucket", `${names.module}_${names.state}`) };
}

export function parseStateName(text: unknown): StateName {
  const parts = typeof text === "string" ? text.split(".") : [];
  if (parts.length !== 2)
    throw new UserError(`${describeArgument(text)} is not a state's full name: write module.state, as in shop.orders`);
  return stateName(parts[0], parts[1]);
}

export function checkWritable({ module }: Pick<StateName, "module">): void {
  if (module === "freshet")
    throw new UserError("the module freshet holds the orchestrator's records; give yours another name");
}

/** The state that holds every graph's own keys, each graph's under its name. */
export const graphsState = stateName("freshet", "graphs");

export function checkRevision(revision: unknown): number {
  if (Number.isSafeInteger(revision) && (revision as number) >= 0) return revision as number;
  throw new UserError(
    `${describeArgument(revision)} is not a revision; give the number that a read or a write returned`,
  );
}

/** Checks a time to live and rounds it up to whole seconds, which is all that NATS keeps. */
export function roundedTtl(ttlMs: unknown): number {
  if (typeof ttlMs === "number" && ttlMs >= limits.ttlLeastMs && ttlMs <= ttlMaxMs)
    return Math.ceil(ttlMs / 1000) * 1000;
  throw new UserError(
    `a time to live is from ${limits.ttlLeastMs} ms to ${limits.ttlYears} years, not ${describeArgument(ttlMs)}${typeof ttlMs === "number" ? " ms" : ""}`,
  );
}
