// What the fuzzers share. Each topic is a function of `holds`, which fixes the seed and the number of cases.
import { runInNewContext } from "node:vm";
import fc from "fast-check";

/** Returns `holds(cases, ...arbitraries, predicate)`, which tries `cases` times `effort` inputs. */
export const checker =
  ({ seed, effort }) =>
  (cases, ...parts) => {
    const predicate = parts.pop();
    const property = fc.asyncProperty(...parts, async (...inputs) => void (await predicate(...inputs)));
    return fc.assert(property, { seed, numRuns: Math.ceil(cases * effort) });
  };

export const joined = (part, constraints) => fc.array(part, constraints).map((parts) => parts.join(""));

/** Generates text from a grammar's own tokens, which gets further into a parser than random characters do. */
export const tokenText = (tokens, maxLength = 12) => joined(fc.constantFrom(...tokens), { maxLength, size: "max" });

export const anyText = fc.string({ unit: "binary" });

/** Generates valid text with a token put in, and perhaps a character taken out. */
export const mangled = (valid, tokens) =>
  fc.tuple(valid, fc.nat(), fc.constantFrom("", ...tokens), fc.nat(1)).map(([text, place, token, removed]) => {
    const at = place % (text.length + 1);
    return text.slice(0, at) + token + text.slice(at + removed);
  });

/** Returns what `parse` returns, or undefined if it throws a `Refusal`. Any other error is a failure. */
export function unlessRefused(Refusal, parse) {
  try {
    return parse();
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

/** Runs `parse` with a time limit. A test's own timeout cannot stop code that never yields. */
export const withTimeLimit = (parse) => runInNewContext("parse()", { parse }, { timeout: 60_000 });
