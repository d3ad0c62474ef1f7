// Parsers for the values of arguments and flags.
import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../model/duration.js";
import { limits } from "../model/limits.js";
import { compactKey } from "../model/partition.js";
import type { Slots } from "../model/records.js";

export const storeOption = (): Option =>
  new Option("--store <store>", "a folder, or nats://host:4222 (default: FRESHET_STORE, else the nearest .freshet)");

export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  const range = max === Number.MAX_SAFE_INTEGER ? `, ${min} or more` : ` from ${min} to ${max}`;
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number${range}.`);
  };
}

export const slots = wholeNumber(1, limits.slots);

/** Checked here, so that a malformed one is a wrong argument whatever else is amiss. */
export function partition(text: string): string {
  compactKey(text);
  return text;
}

export function duration(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError("Give a duration with its unit, as in 30s or 1h30m.");
  return ms;
}

export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function poolSlots(text: string, earlier: ReadonlyMap<string, number> = new Map()): Map<string, number> {
  const equals = text.lastIndexOf("=");
  if (equals === -1) throw new InvalidArgumentError("Write NAME=N, as in warehouse=2.");
  return new Map(earlier).set(text.slice(0, equals), slots(text.slice(equals + 1)));
}

export function slotsOf({
  concurrency,
  pool = new Map(),
}: {
  concurrency: number;
  pool?: ReadonlyMap<string, number>;
}): Slots {
  return { each: concurrency, pools: Object.fromEntries(pool) };
}
