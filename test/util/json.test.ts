import fc from "fast-check";
import { expect, test } from "vitest";
import {
  canonicalJson,
  JsonError,
  jsonChild,
  jsonItems,
  tryCanonicalJson,
  unquoteJson,
} from "../../src/util/json/text.js";

test.each([
  [' { "b" : 1 , "a" : [ ] } ', '{"a":[],"b":1}'],
  ['{"9":0,"10":0,"b":0,"B":0}', '{"10":0,"9":0,"B":0,"b":0}'],
  ['{"\u{1f30a}":0,"\uff5e":0}', '{"\uff5e":0,"\u{1f30a}":0}'],
  ['{"a":1,"\\u0061":2}', '{"a":2}'],
  ['{"__proto__":{"x":1}}', '{"__proto__":{"x":1}}'],
  ['"\\u00e9\\/\\n"', '"é/\\n"'],
  ["[123456789012345678901234567890, 1.10, -0.0, 1E400]", "[123456789012345678901234567890,1.10,-0.0,1E400]"],
])("%s is passed on as %s", (text, canonical) => {
  expect(canonicalJson(text)).toBe(canonical);
});

test.each(["", "1 2", "[1,]", "{a:1}", "01", "1.", "NaN", "'a'", '"\n"', '"\\x"', '"open', "\ufeff1", "nul"])(
  "%j is not one JSON value",
  (text) => expect(() => canonicalJson(text)).toThrow(JsonError),
);

test("127 levels pass, and deeper nesting is refused without overflowing the stack", () => {
  const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
  expect(canonicalJson(nested(127))).toBe(nested(127));
  for (const depth of [128, 1e6]) expect(() => canonicalJson(nested(depth))).toThrow("127 levels");
});

test("it agrees with JSON.parse on what is JSON, and on what that means", () => {
  const mangled = fc
    .tuple(fc.json(), fc.nat(), fc.constantFrom("", ",", '"', "\\", "]", " ", "0", "e"))
    .map(([text, at, insert]) => {
      const cut = at % (text.length + 1);
      return text.slice(0, cut) + insert + text.slice(cut + (at % 2));
    });
  const parsed = (text) => {
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  };
  const agrees = (text) => void expect(parsed(tryCanonicalJson(text))).toEqual(parsed(text));
  fc.assert(fc.property(fc.oneof(fc.json({ stringUnit: "binary" }), mangled), agrees), { seed: 1, numRuns: 2000 });
});

test("items and members are cut out whole", () => {
  const isWhole = (items) => {
    const text = canonicalJson(JSON.stringify({ list: items, z: 0 }));
    expect(Array.from(jsonItems(jsonChild(text, "list")), (item) => JSON.parse(item))).toEqual(JSON.parse(text).list);
  };
  fc.assert(fc.property(fc.array(fc.oneof(fc.jsonValue(), fc.constantFrom("\\", '"],', '\\"'))), isWhole), { seed: 1 });
});

test("a path part is an own key or a decimal index", () => {
  const list = canonicalJson('["a", "b"]');
  expect(["1", "01", "+1"].map((part) => unquoteJson(jsonChild(list, part)))).toEqual(["b", "b", "b"]);
  for (const part of ["2", "-1", "length", "1.0"]) expect(jsonChild(list, part)).toBeUndefined();
  expect(jsonChild(canonicalJson("{}"), "constructor")).toBeUndefined();
  expect(jsonChild(canonicalJson('"abc"'), "0")).toBeUndefined();
});

test("long parts among short ones keep their places, at any depth", () => {
  const long = "x".repeat(2000);
  const value = { a: [long, 1, [long, long], ...Array(5000).fill(2), long], b: long, c: { d: [3, { e: long }] } };
  expect(canonicalJson(JSON.stringify(value, null, 1))).toBe(JSON.stringify(value));
});
