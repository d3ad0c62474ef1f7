// Parsers for the values of arguments and flags.
import { InvalidArgumentError } from "commander";
import { limits } from "../model/limits.js";
import { compactKey } from "../model/partition.js";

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

export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function poolSlots(text: string, earlier: ReadonlyMap<string, number> = new Map()): Map<string, number> {
  const equals = text.lastIndexOf("=");
  if (equals === -1) throw new InvalidArgumentError("Write NAME=N, as in warehouse=2.");
  return new Map(earlier).set(text.slice(0, equals), slots(text.slice(equals + 1)));
}
