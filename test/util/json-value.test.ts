import fc from "fast-check";
import { expect, test } from "vitest";
import { parseValue, stringifyValue, TooLongError } from "../../src/util/json/values.js";

test("a JSON value reads back as JSON itself would give it, here and to others", () => {
  const digits = fc.stringMatching(/^["\\ ]?\d{16,20}["\\]?$/);
  const agrees = (value) => {
    const text = stringifyValue(value, "value");
    const expected = JSON.parse(JSON.stringify(value));
    expect([JSON.parse(text), parseValue(text)]).toEqual([expected, expected]);
  };
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.jsonValue(), digits, fc.double({ min: 1e15, max: 1e22, noNaN: true }))), agrees),
    { seed: 1 },
  );
});

test("an integer of any size keeps its digits through a read and a write", () => {
  const keeps = (integer) => {
    const text = `{"id":${integer},"text":"${integer}","list":[${-integer},0.12345678901234568]}`;
    expect(stringifyValue(parseValue(text), "value")).toBe(text);
  };
  fc.assert(fc.property(fc.bigInt({ min: 1n, max: 2n ** 80n }), keeps), {
    seed: 1,
    examples: [[2n ** 53n + 1n], [10n ** 21n]],
  });
  expect(parseValue("[9007199254740993, 1700000000000000000, 9007199254740991]")).toEqual([
    9007199254740993n,
    1700000000000000000n,
    9007199254740991,
  ]);
});

test("a bound on length refuses nothing that fits, and stops at once in a value that repeats itself", () => {
  const fits = (value) => void stringifyValue(value, "value", { lengthMax: JSON.stringify(value).length });
  fc.assert(fc.property(fc.jsonValue(), fits), { seed: 1 });
  const square = Array(1e6).fill(Array(1e6).fill(0));
  expect(() => stringifyValue(square, "value", { lengthMax: 1000 })).toThrow(TooLongError);
});

test("toJSON is honoured, and deep nesting is refused without overflowing the stack", () => {
  expect(stringifyValue({ at: new Date(0), left: undefined }, "value")).toBe('{"at":"1970-01-01T00:00:00.000Z"}');
  expect(() => stringifyValue(JSON.parse(`${"[".repeat(5000)}${"]".repeat(5000)}`), "value")).toThrow("1000 levels");
});
