import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readEnvFile } from "../../src/cli/env-file.js";
import { UserError } from "../../src/util/errors.js";
import { anyText, joined, tokenText, withTimeLimit } from "./kit.js";

const parse = (text) => new Map(readEnvFile(".env", Buffer.from(text)));
// A carriage return becomes a line feed, and half of a surrogate pair cannot be saved.
const text = joined(fc.oneof(anyText, fc.constantFrom(..."'\"\\$#= \t\nn\u2028")), { maxLength: 6 }).map((text) =>
  text.replace(/[\0\r\p{Cs}]/gu, ""),
);
const without = (characters) => text.map((text) => text.replace(characters, ""));
/** These mean the same to a shell. */
const value = fc.oneof(
  without(/'/g).map((value) => ({ value, written: `'${value}'` })),
  without(/`/g).map((value) => ({ value, written: `"${value.replace(/["\\$]/g, "\\$&")}"` })),
  tokenText([..."az09#=/:@%+é"]).map((value) => ({ value, written: value })),
);
const comment = without(/\n/g).map((text) => ` #${text}`);
const line = fc.tuple(
  fc.constantFrom("", "\t", "export ", "\n\n"),
  fc.constantFrom("A", "b_2", "__proto__", "export", "exported"),
  value,
  fc.oneof(
    fc.constant(""),
    comment,
    comment.map((text) => `\n${text}`),
  ),
);
const file = fc.array(line, { minLength: 1, maxLength: 5 }).map((lines) => ({
  written: lines.map(([before, name, { written }, after]) => `${before}${name}=${written}${after}`).join("\n"),
  variables: new Map(lines.map(([, name, { value }]) => [name, value])),
}));

export function envFiles(holds) {
  test("variables read back as they were written", () =>
    holds(500, file, ({ written, variables }) => expect(parse(written)).toEqual(variables)));

  test("a shell reads such a file the same", () =>
    holds(15, file, ({ written }) => {
      const variables = parse(written);
      const print = `printf '%s\\0' ${Array.from(variables.keys(), (name) => `"$${name}"`).join(" ")}`;
      const printed = execFileSync("sh", ["-c", `${written}\n${print}`], { encoding: "utf8" });
      expect(printed.split("\0").slice(0, -1)).toEqual([...variables.values()]);
    }));

  test("any text gives variables that a program can have, or a line's number and none of its content", () =>
    holds(1000, tokenText(["A=", "A=", "export ", "$hunter2", ..."\"'\\# \n\n=\0"], 7), (text) => {
      let variables = new Map();
      try {
        variables = parse(text);
      } catch (error) {
        expect(error).toBeInstanceOf(UserError);
        expect(Number(/^\.env(?::(\d+): | looks like UTF-16)/.exec(error.message)[1] ?? 1)).toBeLessThanOrEqual(
          text.split("\n").length,
        );
        expect(error.message).not.toContain("hunter2");
      }
      for (const pair of variables) expect(pair.join("=")).toMatch(/^[A-Za-z]+=[^\0]*$/);
    }));

  test("megabytes of one token are read to the end", () => {
    const read = (text) => withTimeLimit(() => parse(text)).get("A");
    expect(read(`A="${"x".repeat(1e7)}${"\\\\".repeat(1e5)}"`).length).toBe(1e7 + 1e5);
    expect(read(`A=x${" ".repeat(2e6)}y`).length).toBe(2e6 + 2);
    expect(() => read(`${" ".repeat(2e6)}export${" ".repeat(2e6)}!`)).toThrow(UserError);
  });
}
