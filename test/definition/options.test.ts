// Variables, partition keys, defaults, and the options that let a node keep its result or skip.
import { expect, test } from "vitest";
import { parseDefinition } from "../../src/definition/toml/parse.js";

const parse = ({ graph = "", top = "", node = "", command = "true", operator = 'operator = "shell"' }) =>
  parseDefinition(
    "graph.toml",
    Buffer.from(
      `[graph]\nname = "g"\n${graph}\n${top}\n[[node]]\nname = "a"\n${operator}\nparams.command = "${command}"\n${node}`,
    ),
  );

test.each([
  [{ graph: 'keys = [""]' }, '"" is not a key; a key is text of 1 to 200 characters'],
  [{ graph: 'keys = ["a", "a"]' }, 'the key "a" is listed twice'],
  [{ graph: "keys = []" }, '"keys" is empty; name some'],
  [{ graph: 'keys = ["a"]\nkeys_from = "b"' }, 'both "keys" and "keys_from"; keep one'],
  [{ graph: 'keys_from = "b"', node: 'produces = "b"' }, "produce the list in a separate graph"],
  [{ command: "{{ partition.by }}" }, '"partition.by" needs keys; add keys'],
  [{ graph: 'partition = "daily"\nlookback = 2' }, 'there is no "schedule"; add schedule = "@daily"'],
  [{ graph: 'schedule = "@daily"\ncurrent = true\nlookback = 2' }, '"lookback" needs a time partition'],
  [{ graph: 'schedule = "@daily"' }, "or current = true"],
  [{ graph: 'tags = ["a b"]' }, '"a b" is not a tag'],
  [{ graph: "vars = { n = 1 }" }, 'unknown key "vars"; write a [vars] table of its own'],
  [{ top: "[vars]\nday = 2026-01-01" }, "not a date; write a date or a very long number in quotes"],
  [{ top: "[vars]\nmin-mag = 1" }, `"min-mag" is not a variable's name`],
  [{ top: "[vars]\nmin_mag = 1", command: "{{ vars.min_mg }}" }, 'did you mean "min_mag"?'],
  [{ top: '[defaults]\noperator = "shel"', operator: "" }, '[defaults]: "operator" cannot be "shel"'],
  [{ top: '[defaults]\nretries = "2"' }, '[defaults]: "retries" must be a whole number'],
  [{ top: "[defaults]\npriority = 1" }, 'unknown key "priority"; the keys here are operator, pool'],
  [{ top: '[[source]]\nasset = "b"\nlatest = true\nlast = 2', node: 'after = ["b"]' }, 'not go with "last"'],
  [{ node: 'produces = ["p", "q", "p"]' }, 'the asset "p" is listed twice'],
  [{ node: 'produces = ["p", "q"]\neach = "[1]"' }, "map one node, and split its output in the next"],
  [{ node: "skip_on = 0" }, '"skip_on" must be a whole number from 1 to 255'],
  [{ node: "rearm = true" }, '"rearm" is for handlers; add trigger_rule'],
])("%j is one error, with a hint", async (parts, said) => {
  const { faults } = await parse(parts).catch((error) => error);
  expect(faults.map(({ message, hint }) => `${message}; ${hint}`)).toEqual([expect.stringContaining(said)]);
});

test("a node's own keys go before the defaults, and it has its graph's labels with its own", async () => {
  const { graph } = await parse({
    graph: 'owner = "data"\ntags = ["daily"]',
    top: '[defaults]\noperator = "shell"\nretries = 2\npool = "slow"\ntimeout = "1m"\nenv = { A = "1", B = "2" }',
    operator: "",
    node: 'retries = 0\ntags = ["mail"]\nparams.env = { B = "3" }',
  });
  expect(graph.nodes[0]).toMatchObject({
    pool: "slow",
    retry: { retries: 0 },
    labels: { owner: "data", tags: ["daily", "mail"] },
    params: {
      operator: "shell",
      timeout: { ms: 60_000 },
      env: [
        ["A", ["1"]],
        ["B", ["3"]],
      ],
    },
  });
});
