// The forms that a key takes in the store, in files' names and in printed commands.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { partitionKeyPattern } from "../../src/core/partitions/partition-keys.js";
import { parseStoreKey, storeKeys } from "../../src/core/records/store-keys.js";
import { safeKey } from "../../src/core/runs/ids.js";
import { checkKey } from "../../src/storage/validate.js";
import { printedWord } from "../../src/util/text.js";
import { seededRng } from "../support/rng.js";

const rng = seededRng(7);
const alphabet = [..."aZ0_-=.*>/\\,'\"$% \n\t\x1b\x7fü\u202e漢🌊\u{10ffff}"];
const randomKey = () => Array.from({ length: rng.pick([1, 2, 3, 5, 30, 200]) }, () => rng.pick(alphabet)).join("");
const some = [...new Set(Array.from({ length: 3000 }, randomKey))];

test("every key has a store key of its own, which gives it back", () => {
  for (const key of [...some, "🌊".repeat(200)]) {
    const name = { graph: "g".repeat(64), partition: `20260915T0230=${key}` };
    checkKey(storeKeys.record(name, { id: "n".repeat(64) }));
    expect(parseStoreKey(storeKeys.run(name))).toEqual({ kind: "run", ...name });
  }
});

test("no two keys share a file's name, and a plain key keeps its own everywhere", () => {
  const safe = some.map(safeKey);
  expect([new Set(safe).size, safe.filter((name) => !/^[\w=-]{1,100}$/.test(name))]).toEqual([some.length, []]);
  expect([safeKey("north-wind"), storeKeys.run({ graph: "g", partition: "none=north-wind" })]).toEqual([
    "north-wind",
    "swale.runs.g.none=north-wind",
  ]);
});

test("a printed key is one line, which a shell reads as that key", () => {
  const words = some.slice(0, 200).map(printedWord);
  expect(words.filter((word) => /\p{Cc}/u.test(word))).toEqual([]);
  const read = execFileSync("bash", { input: `printf '%s\\0' ${words.join(" ")}`, encoding: "utf8" });
  expect(read.split("\0").slice(0, -1)).toEqual(some.slice(0, 200));
});

test.each(["", "x".repeat(201), "a\0b", "\ud83c"])("%j is no key", (text) =>
  expect(partitionKeyPattern.test(text)).toBe(false),
);
