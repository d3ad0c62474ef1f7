import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { StoreError } from "../../src/storage/contract/errors.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { checkKey, parsePattern } from "../../src/storage/validate.js";
import { scratchFolder } from "../support/project.js";
import { tokenText, unlessRefused, withTimeLimit } from "./kit.js";

// Names that begin alike, with the characters that sort on either side of the dot.
const names = ["a", "a-", "a/", "A", "_", "=z"];
const isName = (text) => text !== "" && [...text].every((character) => /[\w/=-]/.test(character));

function matches([part, ...parts], [name, ...rest]) {
  if (part === undefined || name === undefined) return part === name;
  return part === "**" || ((part === "*" || part === name) && matches(parts, rest));
}

const pattern = fc
  .tuple(fc.array(fc.constantFrom(...names, "*"), { maxLength: 3 }), fc.constantFrom(...names, "*", "**"))
  .map((parts) => parts.flat());

export function patterns(holds) {
  test("a store lists the keys that match name by name", async () => {
    const store = await openSqliteStore(scratchFolder());
    onTestFinished(() => store.close());
    const bucket = store.bucket("b", "plain");
    const below = (keys) => keys.flatMap((key) => names.map((name) => `${key}.${name}`));
    const all = [...names, ...below(names), ...below(below(names))].sort();
    await Promise.all(all.map((key) => bucket.put(key, "1")));
    await holds(200, pattern, async (parts) => {
      expect(await bucket.keys(parts.join("."))).toEqual(all.filter((key) => matches(parts, key.split("."))));
    });
  });

  test("any text is a key or a pattern exactly if each of its names is one", () =>
    holds(1500, tokenText([...names, ".", ".", "*", "**", ">", "+", "(", "\\", " ", "\n", "é"], 5), (text) => {
      const parts = text.split(".");
      const isPattern = parts.every(
        (part, at) => isName(part) || part === "*" || (part === "**" && at === parts.length - 1),
      );
      const takes = (check) => unlessRefused(StoreError, () => [check(text)]) !== undefined;
      expect([takes(checkKey), takes(parsePattern)]).toEqual([parts.every(isName), isPattern || text === ""]);
    }));

  test("the longest pattern gives up on a near miss", () => {
    const { matches } = parsePattern(`${"*.".repeat(300)}b`);
    expect(withTimeLimit(() => matches(`${"aa.".repeat(300)}c`))).toBe(false);
  });
}
