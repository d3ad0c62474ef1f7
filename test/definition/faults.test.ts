import { describe, expect, test } from "vitest";
import { edgeCount } from "../../src/core/graph/graph.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";

const parse = (text) => parseDefinition("graph.toml", Buffer.from(text));
const diagnosticsOf = (text) =>
  parse(text).then(
    () => [],
    (error) => error.faults ?? Promise.reject(error),
  );
const brief = ({ message, hint }) => `${message}; ${hint}`;

const node = (name, keys = "", params = 'command = "true"') =>
  `[[node]]\nname = "${name}"\noperator = "shell"\n${keys}\n[node.params]\n${params}\n`;
const file = (nodes = node("a"), graph = "") => `[graph]\nname = "g"\n${graph}\n${nodes}`;

test("all errors are reported at once, in the file's order, each with its position and a hint", async () => {
  const text = `[graph]
name = "g"
partition = "dayly"

[[node]]
name = "load"
produces = "orders"
retrys = 2
operator = "shell"
params = { command = "é\u{1f30a} {{ partiton }}", timeout = 5 }

[[node]]
name = "loop"
produces = "totals"
consumes = ["ordres", "totals"]
operator = "shell"
`;
  const faults = await diagnosticsOf(text);
  expect(faults.map(({ line, column, length, hint }) => [line, column, length, hint])).toEqual([
    [3, 13, 7, 'did you mean "daily"?'],
    [8, 1, 6, 'did you mean "retries"?'],
    [10, 26, 14, 'did you mean "partition"?'],
    [10, 53, 1, expect.stringContaining('"90s"')],
    [12, 3, 4, 'add command = "./load.sh" under [node.params]'],
    [15, 13, 8, 'did you mean "orders"?'],
    [15, 23, 8, "remove one of these edges"],
  ]);
  expect(faults[1]).toMatchObject({ text: "retrys = 2", message: 'node "load": unknown key "retrys"' });
});

test.each([
  ["", /"graph" is missing/, /"node" is missing/],
  [file('[node]\nname = "a"'), /double brackets/],
  [file(node("a").replace("[[node]]", "[[nodes]]")), /unknown key "nodes"; did you mean "node"/, /double brackets/],
  [file(node("a").replace("name =", "nmae =")), /node 1: unknown key "nmae"; did you mean "name"/],
  [file(node("Löad Orders")), /did you mean "load_orders"/],
  [`\`\`\`toml\n${file()}\`\`\``, /Markdown fence/],
  [file(node("a".repeat(98))), /99 bytes together; the limit is 98/],
  [file(node("a", "retries = 2.0")), /whole number.*not the number 2.0/],
  [file(node("a", "retries = 4294967296")), /0 to 4294967295/],
  [file(node("a", 'timeout = "1m"')), /move it under \[node.params\]/],
  [file(node("a", "", 'command = ""\nretries = 1')), /move it above \[node.params\]/],
  [file(node("a", "each = [1]")), /write the array as text/],
  [file(node("a", 'after = "b"')), /write after = \["b"\]/],
  [file(node("a", 'produces = "x"\nafter = ["b"]') + node("b")), /an asset node cannot have "after"/],
  [file(node("a", 'produces = "x"') + node("b", 'produces = "y"\nconsumes = ["a"]')), /did you mean its asset, "x"/],
  [
    file(node("a", 'produces = "x"') + node("b", 'after = ["a"]', 'command = "{{ upstream.x }}"')),
    /did you mean its node, "a"/,
  ],
  [file(node("a", "", 'command = "{{ partition.start }}"')), /needs a time partition/],
  [file(node("a", "", 'command = "{{ partition | upper }}"')), /the filters are raw and json/],
  [file(node("a", "", 'command = "{{ env.1A }} {{ run }} {{ upstream..b }}"')), /"env.1A"/, /"run"/, /may be empty/],
  [file(node("a", "", 'command = ""\ntimeout = "{{ item }}"')), /cannot hold a reference/],
  [file(node("a", "", "command = “true”")), /typographic quotes/],
  [file(node("a"), 'timezone = "Berlin"'), /did you mean "Europe\/Berlin"/],
  [file(node("a"), 'partition = "weekly"\nschedule = "0 6 * * mon,fri"'), /up to 2 times in one weekly partition/],
  [file(node("a"), 'partition = "monthly"\nschedule = "@weekly"'), /up to 5 times/],
  [file(node("a"), 'partition = "hourly"\nschedule = "0,30 * * * *"'), /up to 2 times/],
  [
    file(node("a", 'after = ["b"]') + node("b", 'after = ["a"]') + node("c", 'after = ["b", "c"]')),
    /b -> a -> b/,
    /c -> c/,
  ],
])("%j is refused", async (text, ...expected) => {
  expect((await diagnosticsOf(text)).map(brief)).toEqual(expected.map((shape) => expect.stringMatching(shape)));
});

test.each(["{ minutes = 5 }", "[{ a = 1 }]", "true", "1.5", "2026-09-15"])(
  "%s under any key is an error, and never a crash",
  async (value) => {
    const graphKeys = "description partition timezone schedule catchup secrets".split(" ");
    const nodeKeys = "produces after trigger_rule pool priority retries retry_on retry_delay each cwd".split(" ");
    const files = [
      ...graphKeys.map((key) => [key, file(node("a"), `${key} = ${value}`)]),
      ...nodeKeys.map((key) => [key, file(node("a", `${key} = ${value}`))]),
      ["consumes", file(node("a", `produces = "x"\nconsumes = ${value}`))],
      ...["env", "timeout", "stdout"].map((key) => [key, file(node("a", "", `command = ""\n${key} = ${value}`))]),
    ];
    for (const [key, text] of files)
      expect(await diagnosticsOf(text), key).toMatchObject([{ message: expect.stringContaining(key) }]);
  },
);

test("what swale takes loads, with repeated edges counted once", async () => {
  const nodes = [
    node("__proto__", 'produces = "constructor"\nafter = []\npool = "Any Text!"\nretries = 4294967295'),
    node(
      "10",
      'consumes = []\nafter = ["__proto__", "__proto__"]',
      'command = "}} {{upstream.__proto__.a b|c}}"\nenv = {\n  __proto__ = "\\e",\n}',
    ),
  ];
  const { graph } = await parse(file(nodes.join(""), 'catchup = "0s"\npartition = "daily"\nschedule = "0 0 30 2 *"'));
  expect([graph.nodes.map(({ name }) => name), edgeCount(graph)]).toEqual([["__proto__", "10"], 1]);
  expect(graph.nodes[1].params.env).toEqual([["__proto__", ["\x1b"]]]);
});

test.each([
  ["with [graph] last", `${node("a")}${node("b", "x = 1")}[graph]\nname = "G"\n`, [10, 14]],
  [
    "with a string that looks like a header",
    file(node("a", "", "command = '''\n[[node]]\n'''") + node("b", "x = 1")),
    [15],
  ],
  ["with inline nodes", 'graph.name = "g"\nnode = [\n{ name = "a", operator = "x" },\n{ name = "B" },\n]', [3, 4, 4]],
])("errors are reported on their lines in a file %s", async (_, text, lines) => {
  expect((await diagnosticsOf(text)).map(({ line }) => line)).toEqual(lines);
});

test("a schedule that skips partitions is a warning", async () => {
  const warnings = async (schedule) =>
    (await parse(file(node("a"), `partition = "Daily"\nschedule = "${schedule}"`))).warnings();
  expect(await warnings("0 6 * * mon-fri")).toMatchObject([{ severity: "warning", line: 4 }]);
  expect(await warnings("0 6 30 2 *")).toMatchObject([{ message: expect.stringContaining("never fires") }]);
  expect(await warnings("0 6 * * *")).toEqual([]);
});

describe("a file as people save it", () => {
  const clean = file(node("a", "", "command = '''\necho é\necho b\n'''"));
  const windows = `\ufeff${clean.replaceAll("\n", "\r\n")}`;

  test.each([
    ["with a byte order mark and CRLF", Buffer.from(windows)],
    ["with CR alone", Buffer.from(clean.replaceAll("\n", "\r"))],
    ["as UTF-16", Buffer.from(windows, "utf16le")],
    ["as big-endian UTF-16", Buffer.from(windows, "utf16le").swap16()],
  ])("%s reads like a clean one", async (_, bytes) => {
    expect((await parse(bytes)).graph.nodes[0].params.command).toEqual(["echo é\necho b\n"]);
  });

  test("in Latin-1 names the line", async () => {
    expect(await diagnosticsOf(Buffer.from(clean, "latin1"))).toMatchObject([
      { line: 10, column: 6, hint: "save it as UTF-8" },
    ]);
  });
});
