import fc from "fast-check";
import { expect, test } from "vitest";
import { parseTemplate } from "../../src/core/templates/parse.js";
import { anyText, joined, tokenText, withTimeLimit } from "./kit.js";

function parse(text) {
  const faults = [];
  return { parts: parseTemplate(text, (fault) => faults.push(fault)), faults };
}

const name = fc.stringMatching(/^[a-z_][a-z0-9_]{0,6}$/);
const path = fc.array(fc.oneof(name, fc.constantFrom("0", "é", "a b", "a|b", "raw", "{a", '"')), { maxLength: 3 });
const source = fc.oneof(
  fc.constantFrom("partition", "partition.end", "run.key", "graph.dir").map((name) => [name, { kind: "plain", name }]),
  name.map((name) => [`env.${name}`, { kind: "env", name }]),
  path.map((path) => [["item", ...path].join("."), { kind: "item", path }]),
  fc.tuple(name, path).map(([name, path]) => [["vars", name, ...path].join("."), { kind: "var", name, path }]),
  fc.tuple(name, path).map(([node, path]) => [["upstream", node, ...path].join("."), { kind: "upstream", node, path }]),
);
const gap = fc.constantFrom("", " ", "\t ", "\n");
const reference = fc.tuple(source, fc.shuffledSubarray(["raw", "json"]), gap).map(([[text, source], filters, gap]) => ({
  source,
  text,
  written: `{{${gap}${[text, ...filters].join(`${gap}|${gap}`)}${gap}}}`,
  json: filters.includes("json"),
  raw: filters.includes("raw"),
}));
// One brace just before a reference would be read as its first.
const literal = joined(fc.oneof(anyText, fc.constantFrom("{{", "}}", "{", "}", "|"))).map((text) => `${text}.`);

const tokens = ["{{", "}}", "{", "}", " ", "item", "env", "upstream", ".", "a", "|", "raw", "json", "\n", "\ud800"];

export function templates(holds) {
  test("text and references read back as they were written", () =>
    holds(300, fc.array(fc.tuple(literal, reference)), (pairs) => {
      const written = pairs.map(([text, { written }]) => text.replaceAll("{{", '{{ "{{" }}') + written).join("");
      const { parts, faults } = parse(written);
      const read = [""];
      for (const part of parts) {
        if (typeof part === "string") read[read.length - 1] += part;
        else read.push(part, "");
      }
      expect([read, faults]).toEqual([[...pairs.flat(), ""], []]);
    }));

  test("any text is read without loss, or has errors that point into it", () =>
    holds(1000, tokenText(tokens), (text) => {
      const { parts, faults } = parse(text);
      if (faults.length === 0) expect(parts.map((part) => part.written ?? part).join("")).toBe(text);
      for (const { written, hint } of faults) expect([text.includes(written), Boolean(hint)]).toEqual([true, true]);
    }));

  test("megabytes of one token are read to the end", () => {
    const faultsIn = (text) => withTimeLimit(() => parse(text)).faults.length;
    const many = (token) => token.repeat(4e6 / token.length);
    const texts = [many("{"), `{{ item${many(" | raw   ")} }}`, `{{ ${many(" ")}| }}`, `{{ iten.${many("abcd")} }}`];
    expect(texts.map(faultsIn)).toEqual([1, 0, 1, 1]);
  });
}
