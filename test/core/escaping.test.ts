// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { renderBody } from "../../src/core/templates/escape/body.js";
import { renderCommand } from "../../src/core/templates/escape/shell.js";
import { renderUrl } from "../../src/core/templates/escape/url.js";
import { scratchFolder } from "../support/project.js";

/** `§` marks where the value goes. */
const filled = (template, text, reference = "item") =>
  template
    .split(/(§)/)
    .filter(Boolean)
    .map((part) => (part === "§" ? { text, reference: { text: reference } } : part));

const awkward = [
  "'",
  '"',
  "\\",
  "$",
  "`",
  "$(echo ran)",
  "\n",
  " ",
  ";",
  "*",
  "#",
  "}",
  ")",
  "~",
  "é",
  "a",
  "&",
  "/",
  "?",
  "%",
  "!",
];
const values = fc.array(fc.constantFrom(...awkward), { maxLength: 6 }).map((parts) => parts.join(""));

const run = (shell, { text, values }, cwd) =>
  execFileSync(shell, ["-c", text], { cwd, encoding: "utf8", env: { ...process.env, ...Object.fromEntries(values) } });

describe.each(["sh", "bash"])("a value stays text in %s", (shell) => {
  const printed = (cwd, template, value) => run(shell, renderCommand(filled(template, value)), cwd);

  test.each(["cat <<E\n<§>\nE", "cat <<'E'\n<§>\nE"])("a variable of the environment in %j", (template) => {
    const stays = (value) => run(shell, renderCommand(filled(template, value, "env.X"))) === `<${value}>\n`;
    fc.assert(fc.property(values, stays), { seed: 1, numRuns: 30 });
    expect(() => renderCommand(filled(template, "a\nE\nb", "env.X"))).toThrow("would end the here-document");
  });

  // Each prints the value between < and >.
  test.each([
    "printf '<%s>' §",
    "printf %s '<§>'",
    'printf %s "<§>"',
    "x=§; printf '<%s>' \"$x\"",
    "printf %s \"$(printf '<%s>' §)\"",
    "printf %s \"$(printf %s '<§>')\"",
    "printf %s \"$(case a in a) printf '<%s>' §;; esac)\"",
    'printf %s "$( (printf \'<\'); printf %s "§>")"',
    'printf %s "<${unset:-§}>"',
    "printf '<%s>' ${unset:-§}",
    'empty=; printf %s "<$empty§>"',
    "# it's §\nprintf '<%s>' §",
    ": a#'\n'; printf '<%s>' §",
    ": <<'E'\nit's \"\nE\nprintf '<%s>' §",
    ": <<-E; : \"'\"\n\t$(: ')')\n\tE\nprintf '<%s>' §",
    ": $((1 << 2)) `: \"'\"` \\'; printf '<%s>' §",
    "printf '<%s>' \\§",
  ])("%j", (template) => {
    const cwd = scratchFolder();
    const arrives = (value) => void expect(printed(cwd, template, value)).toBe(`<${value}>`);
    fc.assert(fc.property(values, arrives), { seed: 1, numRuns: 15, examples: [[awkward.join("")], [""]] });
  });

  test.each([
    ['printf %s "$§"', "HOME", "$HOME"],
    ["printf %s $§", "(id)", "$(id)"],
    ['printf %s "C:\\§"', '"x', 'C:\\"x'],
    ["echo §>out; cat out", "2", "2\n"],
    ["echo $(( § * 2 ))", "-21", "-42\n"],
    ["cat <<E\n§ $((§ + 1))\nE", "7", "7 8\n"],
    ["echo $((§)) $((1§))", "010", "10 1010\n"],
    ["((cd /; echo §) | cat)", "a b", "a b\n"],
    ["[ § -gt 1 ] || echo no", "0", "no\n"],
    ["echo `echo §`", "a.b:c-d_e", "a.b:c-d_e\n"],
  ])("%j with %j prints %j", (template, value, expected) => {
    expect(printed(scratchFolder(), template, value)).toBe(expected);
  });
});

test.each([
  ["cat <<E\n§\nE", "a b", "here-document"],
  ["cat <<'E'\n§\nE", "$x", "here-document"],
  ["cat <<E\n$(echo §)\nE", "a;b", "here-document"],
  ["cat <<END\n§\necho ran\nEND", "END", "would end the here-document"],
  ["cat <<E\n$§\nE", "HOME", "would act on"],
  ["cat <<§\nE", "E", "cannot name"],
  ["echo `echo §`", "a;b", "backquotes"],
  ["echo $(( § ))", "1+1", "integer"],
  ["(( § ))", "a[0]", "integer"],
  ['[[ -n x && "§" -gt 1 ]]', "a[$(id)]", "integer"],
  ["if [[ 1 -eq § ]]; then :; fi", "a[$(id)]", "integer"],
  ["echo $[ § ]", "a[$(id)]", "integer"],
  ["let x=§", "a[$(id)]", "integer"],
  ["a[§]=1", "a[$(id)]", "integer"],
  ["cat <<E\n$prefix§\nE", "2026", "the $prefix before it"],
  ["echo ${x:§}", "a[$(id)]", "expansion"],
  ["echo $'§'", "'", "expansion"],
  ["echo §", "a\0b", "NUL"],
])("%j with %j fails, and says why", (template, value, reason) => {
  expect(() => renderCommand(filled(template, value))).toThrow(reason);
});

test("bash's own tests take text where they compare text", () => {
  const command = renderCommand(filled('[[ § == "a b" && 2 -gt 1 ]] && a[0]=§ && echo § -eq', "a b"));
  expect(run("bash", command)).toBe("a b -eq\n");
});

test("a variable of the environment is escaped where it is one field, and may supply a host, a path or a query", () => {
  const url = (template, value) => renderUrl(filled(template, value, "env.X"));
  expect([url("http://§/a", "h:80/v1"), url("http://h/?§", "a=1&b=2")]).toEqual([
    "http://h:80/v1/a",
    "http://h/?a=1&b=2",
  ]);
  expect([url("http://h/?k=§", "a+b&c"), url("http://u:§@h/", "a/#")]).toEqual([
    "http://h/?k=a%2Bb%26c",
    "http://u:a%2F%23@h/",
  ]);
  const body = (template, value, type) => renderBody(filled(template, value, "env.X"), type);
  expect(body('{"p": "§"}', 'a"b', "application/json")).toBe('{"p": "a\\"b"}');
  expect(body("p=§&§", "a=b", "application/x-www-form-urlencoded")).toBe("p=a%3Db&a=b");
});

describe("a URL", () => {
  test.each([
    ["http://h/a/§/z", "b c/d?e#f%", "http://h/a/b%20c/d%3Fe%23f%25/z"],
    ["http://h/?q=§&r=1", "a&b=c/d +", "http://h/?q=a%26b%3Dc%2Fd%20%2B&r=1"],
    ["§/x", "http://h:1/a b?", "http://h:1/a b?/x"],
    ["http://§/x", "h.example:80", "http://h.example:80/x"],
    ["file://§", "/data/a b.csv", "file:///data/a%20b.csv"],
    ["http://h/../§", "a..b", "http://h/../a..b"],
  ])("%s with %j is %s", (template, value, expected) => expect(renderUrl(filled(template, value))).toBe(expected));

  test.each([
    ["http://h/a/§", "../b", '".."'],
    ["http://h/a/.§/b", ".", '".."'],
    ["http://h/a/§§", ".", '".."'],
    ["http://h§/", "@evil", "host"],
    ["http://§.h/", "evil/", "host"],
  ])("%s with %j fails", (template, value, reason) => expect(() => renderUrl(filled(template, value))).toThrow(reason));
});

describe("a body", () => {
  test("a value cannot leave its place in JSON", () => {
    const staysPut = (value) => {
      const body = JSON.parse(renderBody(filled('{"in": "\\"<§>", "bare": §}', `x${value}`), ""));
      expect(body).toEqual({ in: `"<x${value}>`, bare: `x${value}` });
    };
    fc.assert(fc.property(values, staysPut), { seed: 1, examples: [['", "admin": true, "x": "']] });
  });

  test.each([
    ['{"n": §}', "", '{"a":[1.50]}', '{"n": {"a":[1.50]}}'],
    ["§\n", "application/json", 'any "text"', 'any "text"\n'],
    ['[INFO] "§"', "", 'a"b', '[INFO] "a"b"'],
    ['{"a":"§"}\n{"b":1}', "application/x-ndjson", '"', '{"a":"\\""}\n{"b":1}'],
    ["a=§&b=1", "application/x-www-form-urlencoded", "x&c=2", "a=x%26c%3D2&b=1"],
  ])("%j as %j with %j is %j", (template, type, value, expected) => {
    expect(renderBody(filled(template, value), type)).toBe(expected);
  });
});
