// The flags and value parsers that several commands share.

import { InvalidArgumentError, Option } from "commander";
import { branchNameHint, branchNamePattern, branchVariable } from "../core/branches/names.js";
import { limits } from "../core/limits.js";
import { normalizePartition } from "../core/partitions/partition.js";
import { partitionKeyHint, partitionKeyPattern } from "../core/partitions/partition-keys.js";
import { type Slots, slotsFrom } from "../core/records/records.js";
import { parseDuration } from "../util/time/duration.js";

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
export const repeated = (text: string, earlier: readonly string[] = []): readonly string[] => [...earlier, text];

/** Returns a parser that collects `NAME=VALUE` pairs. `form` shows the user what to write. */
export const pairs = (form: string) => (text: string, earlier?: ReadonlyMap<string, string>) => {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError(`Write ${form}.`);
  return new Map(earlier).set(name, value);
};

export const partitionHelp =
  "a partition, such as 2026-09-15, 2026-09-15T02, 2026-W38, 2026-09 or latest; for an unpartitioned graph, none or any name";
export const fileHelp = "a graph file in Python, TypeScript, JavaScript or TOML";
export const forceHelp =
  "allow a new partition kind or time zone for a graph that has runs, or removing an asset that another graph reads";
export const swaleHelp = "ignored, and accepted for compatibility with swale";

export const graphOption = () => new Option("--graph <name>", "use only this graph of a file that defines several");
export function branchName(text: string): string {
  if (branchNamePattern.test(text)) return text;
  throw new InvalidArgumentError(`Give a branch's name: ${branchNameHint}.`);
}

export const branchOption = (help = "read a branch, which has production's results wherever it has none of its own") =>
  new Option("--branch <name>", `${help} (env: ${branchVariable})`).argParser(branchName);
export const fromOption = () => new Option("--from <partition>", "the first partition of a range").argParser(partition);
export const toOption = () => new Option("--to <partition>", "the last partition of a range").argParser(partition);
export const takeAssetsOption = () =>
  new Option("--take-assets", "take over another graph's assets, or a name that has results in a rename");
export const shareCredentialsOption = () =>
  new Option("--share-credentials", "let tasks inherit the credentials of a NATS store");

export const varOption = (help = "set one of the graph's variables") =>
  new Option("--var <name=value>", `${help} (repeatable)`).argParser((text, earlier?: ReadonlyMap<string, string>) => {
    const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
    if (name === undefined) throw new InvalidArgumentError("Write NAME=VALUE, as in min_mag=2.5.");
    return new Map(earlier).set(name.trim(), value);
  });

export const keyOption = () =>
  new Option("--key <key>", "only this partition key, for a graph that has keys (repeatable)").argParser(
    (text, earlier?: readonly string[]) => {
      if (!partitionKeyPattern.test(text) && !text.split(",").every((key) => partitionKeyPattern.test(key)))
        throw new InvalidArgumentError(`Give a key: ${partitionKeyHint}.`);
      return repeated(text, earlier);
    },
  );

export const tagOption = (help: string) =>
  new Option("--tag <tag>", `${help} (repeatable)`).argParser((text, earlier: readonly string[] = []) => [
    ...earlier,
    ...text.split(","),
  ]);

export const concurrencyOption = () =>
  new Option(
    "--concurrency <n>",
    `how many tasks run at once in each pool (default: the limit that a graph declares, or ${limits.defaultSlots})`,
  ).argParser(slots);

/** Declares `--pool`. `least` is 0 where other processes may serve the pool. */
export const poolOption = (least: 0 | 1) =>
  new Option(
    "--pool <name=n>",
    `how many tasks run at once in one pool${least ? "" : "; 0 leaves it to other processes"} (repeatable)`,
  ).argParser((text, earlier?: ReadonlyMap<string, number>) => {
    const equals = text.lastIndexOf("=");
    if (equals === -1) throw new InvalidArgumentError("Write NAME=N, as in warehouse=2.");
    return new Map(earlier).set(text.slice(0, equals), wholeNumber(least, limits.slots)(text.slice(equals + 1)));
  });

export function slotsOf(flags: { concurrency?: number; pool?: ReadonlyMap<string, number> }): Slots {
  return slotsFrom(flags.concurrency, Object.fromEntries(flags.pool ?? []));
}

/** Formats flags as words: `{ retryFailed: true, only: ["a"] }` becomes `--retry-failed --only a`. */
export function flagWords(flags: Record<string, boolean | string | readonly string[] | undefined>): string[] {
  return Object.entries(flags).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
    return value === true ? flag : [value || []].flat().flatMap((each) => [flag, each]);
  });
}
