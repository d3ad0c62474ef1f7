import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson, JsonError, jsonChild, jsonMembers } from "../../src/util/json/text.js";
import { anyText, joined, mangled, tokenText, unlessRefused, withTimeLimit } from "./kit.js";

const gap = fc.constantFrom("", "", " ", "\r\n\t");
const escaped = (text) => text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
const string = fc
  .tuple(joined(fc.oneof(anyText, fc.constantFrom(...'"\\,:]}\uff5e🌊', "__proto__")), { maxLength: 2 }), fc.boolean())
  .map(([value, escapes]) => {
    const canonical = JSON.stringify(value);
    return { value, canonical, written: escapes ? `"${escaped(value)}"` : canonical };
  });
const scalar = fc
  .stringMatching(/^(true|false|null|-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?)$/)
  .map((text) => ({ written: text, canonical: text }));

/** A value as some program might print it, what it must be passed on as, and its `children` by path part. */
const { value } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, scalar, string, tie("array"), tie("object")),
  array: fc.tuple(fc.array(tie("value"), { maxLength: 4 }), gap).map(([items, gap]) => ({
    written: `[${gap}${items.map(({ written }) => written).join(`${gap},${gap}`)}${gap}]`,
    canonical: `[${items.map(({ canonical }) => canonical)}]`,
    children: items.map((item, at) => [String(at), item]),
  })),
  object: fc.tuple(fc.array(fc.tuple(string, tie("value")), { maxLength: 4 }), gap).map(([members, gap]) => {
    const children = [...new Map(members.map(([key, member]) => [key.value, member]))];
    children.sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return {
      written: `{${members.map(([key, { written }]) => `${gap}${key.written}${gap}:${gap}${written}`)}${gap}}`,
      canonical: `{${children.map(([key, { canonical }]) => `${JSON.stringify(key)}:${canonical}`)}}`,
      children,
    };
  }),
}));

const tokens = [...'[]{}",:\\01-+.e u\n\0\ufeff\u00a0\ud800', "true", "null", '"a"', "\\u00e9", "\\ud800"];

export function json(holds) {
  test("every way to write a value gives one text, with its digits, whose parts are cut out whole", () =>
    holds(400, value, ({ written, canonical, children = [] }) => {
      expect([canonicalJson(written), canonicalJson(canonical)]).toEqual([canonical, canonical]);
      const parts = children.map(([part, child]) => [part, child.canonical]);
      expect(parts.map(([part]) => [part, jsonChild(canonical, part)])).toEqual(parts);
      if (canonical[0] === "{") expect([...jsonMembers(canonical)]).toEqual(parts);
    }));

  const nearMisses = mangled(
    value.map(({ written }) => written),
    tokens,
  );
  test("any text is refused exactly if JSON.parse refuses it, and otherwise means the same", () =>
    holds(1000, fc.oneof(tokenText(tokens, 6), nearMisses), (text) => {
      const ours = unlessRefused(JsonError, () => canonicalJson(text));
      expect(ours && JSON.parse(ours)).toEqual(unlessRefused(SyntaxError, () => JSON.parse(text)));
    }));

  test("megabytes of one token are read to the end", () => {
    const backslashes = `"${"\\\\".repeat(1e6)}"`;
    expect(withTimeLimit(() => jsonChild(canonicalJson(`[${backslashes},7]`), "1"))).toBe("7");
    for (const token of ["[", '{"":', "1", " ", '"'])
      expect(() => withTimeLimit(() => canonicalJson(`${token.repeat(2e6)}!`))).toThrow(JsonError);
  });
}
