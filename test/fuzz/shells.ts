// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell
// Random commands and values, through real shells. In a command `§` marks a value, and in what it prints, that value.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { findProgram } from "../../scripts/programs.mjs";
import { renderCommand } from "../../src/core/templates/escape/shell.js";
import { TaskError } from "../../src/util/errors.js";
import { shellWord } from "../../src/util/text.js";
import { scratchFolder } from "../support/project.js";
import { anyText, joined, tokenText, unlessRefused, withTimeLimit } from "./kit.js";

const render = (command, text) =>
  renderCommand(command.split(/(§)/).map((part) => (part === "§" ? { text, reference: { text: "item" } } : part)));

// Shells mark quoted text with 0x01, 0x7f and the bytes from 0x81 to 0x88, the last of which end Á and È.
const awkward = [..."'\"\\$`\n\t ;&|<>*?[]{}()#~!=%-,\x01\x7fÁÈ🌊", "$(echo ran)", "$HOME", "\\\n", "-n", "E", "a"];
const value = joined(fc.oneof(fc.constantFrom(...awkward), anyText), { maxLength: 6 }).map((text) =>
  text.replaceAll("\0", ""),
);

// Each part of the grammar is a pair: what is written, and what that comes to.
const same = (...texts) => texts.map((text) => [text, text]);
const around = (inner, before, after, shown = "") =>
  inner.map(([written, meant]) => [before + written + after, shown + meant + shown]);
const several = (part) =>
  fc
    .array(part, { minLength: 1, maxLength: 3 })
    .map((parts) => [0, 1].map((side) => parts.map((pair) => pair[side]).join("")));
const holes = [...same("§", "§", "$§"), ["$unset§", "§"], ["${unset}§", "§"]];
const single = several(fc.constantFrom(...same("§", "§", "§", ...'"\\$` \n#)}', "$(", "<<")));

/** Each prints the word W between < and >. */
const printers = [
  "printf '<%s>' W",
  "x=W; printf '<%s>' \"$x\"",
  "export x=W; printf '<%s>' \"$x\"",
  "for x in W; do printf '<%s>' \"$x\"; done",
  "set -- W; printf '<%s>' \"$@\"",
  "case W in W) printf '<%s>' W;; esac",
];
/** Each prints what the command C does. */
const wrappers = [
  "case a in a) C;; esac",
  "case a in b|esac) :;; (a) C;; esac",
  "if :; then C; fi",
  "{ C; }",
  "( C )",
  ": case && C",
  "# it's ( \" §\nC",
  ": a#'\n'; C",
  ": <<'E'\nit's \" $(\nE\nC",
  ": <<-E; : \"'\"\n\t$(: ')') '\n\tE\nC",
  ": $((1 << 2)) `: \"'\"` \\' \\\n; C",
];
/** A value as a pattern matches itself alone. */
const trimmers = ["§", "'§'", '"§"'].flatMap((pattern) => [
  `x=§z; printf '<%s>' "\${x#${pattern}}"`,
  `x=z§; printf '<%s>' \${x%%${pattern}}`,
]);

const { command } = fc.letrec((tie) => {
  const nested = (...choices) => fc.oneof({ maxDepth: 5, depthIdentifier: "shell" }, ...choices);
  const substitution = around(tie("command"), "$( ", ")");
  return {
    word: several(
      nested(
        fc.constantFrom(...holes, ["\\§", "§"], ...same("a#"), ...[..."'\"\\ $)"].map((text) => [`\\${text}`, text])),
        around(single, "'", "'"),
        around(tie("double"), '"', '"'),
        around(tie("word"), "${unset:-", "}"),
      ),
    ),
    double: several(
      nested(
        fc.constantFrom(...holes, ...same("\\§", ..."' #)\n"), ['\\"', '"'], ["\\\\", "\\"], ["$((1<<2))", "4"]),
        substitution,
        around(tie("fallback"), "${unset-", "}"),
      ),
    ),
    // Within double quotes, single ones in the word of an expansion are plain characters.
    fallback: several(
      nested(
        fc.constantFrom(...holes, ...same("'§'", " ")),
        substitution,
        around(fc.constantFrom(...holes), '"', '"'),
        around(tie("fallback"), "${PATH:+", "}"),
      ),
    ),
    command: nested(
      fc
        .tuple(fc.constantFrom(...printers), tie("word"))
        .map(([printer, [written, meant]]) => [printer.replaceAll("W", () => `w${written}`), `<w${meant}>`]),
      fc
        .tuple(fc.constantFrom(...wrappers), tie("command"))
        .map(([wrapper, [written, meant]]) => [wrapper.replace("C", () => written), meant]),
      fc.constantFrom(...trimmers).map((written) => [written, "<z>"]),
    ),
  };
});

/** Where nothing can be escaped. */
const plainPlaces = [
  "cat <<E\n<§>\nE",
  "cat <<'E'\n<§>\nE",
  "cat <<-E\n\t<${unset:-§}>\n\tE",
  "cat <<E\n$(printf '<%s>' §)\nE",
  "echo \"`printf '<%s>' §`\"",
  "x=`printf %s '<§>'`; echo \"$x\"",
];
const sums = [
  ["echo $((§))", (n) => n],
  ['echo "$((7-§))"', (n) => 7n - n],
  ["x=7; echo $((x-§))", (n) => 7n - n],
  ["echo $((-§ * 2))", (n) => n * -2n],
  ["cat <<E\n$(((§) + 1))\nE", (n) => n + 1n],
];

const syntax = [..."§§§§'\"\\`$#(){}[];: \n", "$(", "${x:-", "${x#", "${", "$((", "))", "((", "$'", "$[", "[[ ", " ]]"];
const soup = tokenText([
  ...syntax,
  " -eq ",
  "<<E\n",
  "<<'E'\n",
  "\nE\n",
  "<<",
  "\\\n",
  "case a in a)",
  ";; esac",
  "let ",
]);
const attack = [
  "$(:>ran)",
  "`:>ran`",
  "a[$(:>ran)]",
  ...["", "'", '"', ")", "\nE\n"].map((end) => `${end};:>ran;${end}`),
];

export function shells(holds) {
  const programs = [["sh"], ["dash"], ["bash"], ["bash", "--posix"]].filter(([name]) => findProgram(name));
  describe.each(programs.map((words) => [words.join(" "), words]))("in %s", (_, [program, ...flags]) => {
    const run = (cwd, { text, values = [] }, LC_ALL = "C") => {
      const options = {
        cwd,
        env: { PATH: process.env.PATH, LC_ALL, ...Object.fromEntries(values) },
        stdio: ["ignore", "pipe", "pipe"],
      };
      return spawnSync(program, [...flags, "-c", text], options).stdout.toString();
    };
    const locale = fc.constantFrom("C", "C.UTF-8");

    test("what arrives is what was sent, however quotes and expansions nest", () => {
      const cwd = scratchFolder();
      return holds(40, command, value, locale, ([written, meant], text, language) => {
        expect(run(cwd, render(written, text), language)).toBe(meant.replaceAll("§", () => text));
      });
    });

    test("the words of a suggested command arrive", () => {
      const cwd = scratchFolder();
      return holds(3, fc.array(value, { minLength: 20 }), locale, (words, language) => {
        const printed = run(cwd, { text: `printf '%s\\0' ${words.map(shellWord).join(" ")}` }, language);
        expect(printed.split("\0")).toEqual([...words, ""]);
      });
    });

    test("where nothing can be escaped, a plain value arrives and any other is refused", () => {
      const cwd = scratchFolder();
      return holds(10, fc.constantFrom(...plainPlaces), fc.oneof(value, tokenText([..."aE9_.:-"])), (written, text) => {
        if (/^[\w.:-]*$/.test(text)) expect(run(cwd, render(written, text))).toBe(`<${text}>\n`);
        else expect(() => render(written, text)).toThrow(TaskError);
      });
    });

    test("in arithmetic an integer arrives, as a decimal", () => {
      const cwd = scratchFolder();
      return holds(
        10,
        fc.constantFrom(...sums),
        fc.bigInt(-(2n ** 60n), 2n ** 60n),
        fc.nat(2),
        ([written, sum], n, zeros) => {
          const text = String(n).replace(/\d/, (digit) => "0".repeat(zeros) + digit);
          expect(run(cwd, render(written, text))).toBe(`${sum(n)}\n`);
        },
      );
    });

    test("no value runs, even in a command that makes no sense", () => {
      const cwd = scratchFolder();
      return holds(15, soup, fc.constantFrom(...attack), (written, text) => {
        const rendered = unlessRefused(TaskError, () => render(`: ${written}§`, text));
        if (rendered !== undefined) run(cwd, rendered);
        expect(existsSync(join(cwd, "ran"))).toBe(false);
      });
    });
  });

  test("any command is refused, or is rendered to its end", () =>
    holds(1500, soup, (written) => {
      const rendered = unlessRefused(TaskError, () => render(`${written}§ end`, "7").text);
      if (rendered !== undefined) expect(rendered).toMatch(/^[^\0]* end$/);
    }));

  test("deep nesting is refused, and brackets that could be read two ways are read to the end", () => {
    for (const opener of ["$(", "${x:-", '"$(', "$((", "(", "(( $(", "cat <<E\n$("])
      expect(() => withTimeLimit(() => render(`${opener.repeat(100_000)}§`, "7")), opener).toThrow(/nests deeper than/);
    const subshells = (depth) => (depth === 0 ? "echo §" : `((: $( ${subshells(depth - 1)} )); :)`);
    expect(withTimeLimit(() => render(subshells(40), "a b").text)).toContain('echo "${freshet_value_1}"');
  });
}
