// The flags that several commands share, and parsers for the values of arguments and flags.

import { InvalidArgumentError, Option } from "commander";
import { limits } from "../core/limits.js";
import { normalizePartition } from "../core/partitions/partition.js";
import { partitionKeyHint, partitionKeyPattern } from "../core/partitions/partition-keys.js";
import type { Slots } from "../core/records/records.js";
import { parseDuration } from "../util/time/duration.js";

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

/** Validates a partition while the command line is parsed, so that a malformed one is always a usage error. */
export function partition(text: string): string {
  normalizePartition(text);
  return text;
}

export function duration(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError("Give a duration with its unit, as in 30s or 1h30m.");
  return ms;
}

/** Collects the values of a flag that may be repeated. */
export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

/** Returns a parser for `--pool NAME=N`. `least` is 0 where other processes may serve the pool. */
export function poolSlots(least: number): (text: string, earlier?: ReadonlyMap<string, number>) => Map<string, number> {
  return (text, earlier) => {
    const equals = text.lastIndexOf("=");
    if (equals === -1) throw new InvalidArgumentError("Write NAME=N, as in warehouse=2.");
    return new Map(earlier).set(text.slice(0, equals), wholeNumber(least, limits.slots)(text.slice(equals + 1)));
  };
}

export function monitorUrls(text: string, earlier: readonly string[] = []): string[] {
  const urls = text.split(",").map((url) => (url.includes("://") ? url.trim() : `http://${url.trim()}`));
  if (urls.every((url) => /^https?:\/\/[^@]+$/.test(url) && URL.canParse(url))) return [...earlier, ...urls];
  throw new InvalidArgumentError("Give addresses such as http://host:8222, with commas between them.");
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

export const varOption = (help = "a value for one of the graph's variables"): Option =>
  new Option("--var <name=value>", `${help}; may be repeated`).argParser(
    (text, earlier?: ReadonlyMap<string, string>) => {
      const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
      if (name === undefined) throw new InvalidArgumentError("Write NAME=VALUE, as in min_mag=2.5.");
      return new Map(earlier).set(name.trim(), value);
    },
  );

export const keyOption = (): Option =>
  new Option("--key <key>", "of a graph with keys, only this one; may be repeated").argParser(
    (text, earlier: readonly string[] = []) => {
      if (!partitionKeyPattern.test(text) && !text.split(",").every((key) => partitionKeyPattern.test(key)))
        throw new InvalidArgumentError(`Give a key: ${partitionKeyHint}.`);
      return [...earlier, text];
    },
  );

export const tagOption = (help: string): Option =>
  new Option("--tag <tag>", `${help}; may be repeated`).argParser((text, earlier: readonly string[] = []) => [
    ...earlier,
    ...text.split(","),
  ]);
