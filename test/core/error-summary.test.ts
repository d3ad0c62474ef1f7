import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { findCauseLine, summarizeError } from "../../src/core/runs/error-summary.js";

const recorded = (name) => readFileSync(new URL(`../fixtures/failures/${name}.txt`, import.meta.url), "utf8");

test.each([
  ["node", "Error: ENOENT: no such file or directory, open '/nope.csv'"],
  ["node-text", "boom"],
  ["node-syntax", "SyntaxError: Unexpected token ';'"],
  ["node-cause", "TypeError: fetch failed: Error: connect ECONNREFUSED"],
  ["node-module", "Error: Cannot find module 'nope'"],
  ["python", "Stop: the file is cut short"],
  ["python-syntax", "SyntaxError: '(' was never closed"],
  ["python-group", "ValueError: bad row"],
  ["go", "panic: assignment to entry in nil map"],
  ["java", 'Caused by: java.lang.NumberFormatException: For input string: "x"'],
  ["rust", "thread 'main' (28193) panicked at r.rs:1:50: index out of bounds: the len is 0 but the index is 3"],
  ["rust-compile", "error[E0308]: mismatched types"],
  ["dbt", 'Runtime Error in model m (models/m.sql): Binder Error: Referenced column "nope" not found in FROM clause!'],
  ["dbt-test", "Failure in test not_null_n_id (models/s.yml): Got 1 result, configured to fail if != 0"],
])("the cause in what %s really wrote", (name, cause) => {
  expect(findCauseLine(`starting\n${recorded(name)}`)).toBe(cause);
  expect(findCauseLine("", recorded(name))).toBe(cause);
});

test.each([
  ["reading\nno rows for today\n", "no rows for today"],
  ["cat: a.csv: No such file or directory\ncleaning up\n", "cat: a.csv: No such file or directory"],
  ["Error: timeout, trying again\nsh: 1: psql: not found\n", "sh: 1: psql: not found"],
  ["curl: (7) Failed to connect to db port 80\nbye\n", "curl: (7) Failed to connect to db port 80"],
  ['ERROR:  relation "t" does not exist\nLINE 1: select * from t\n     ^\n', 'ERROR:  relation "t" does not exist'],
  ["Error: cannot load\n\nCaused by:\n    0: cannot read\n    1: denied\n", "Error: cannot load: denied"],
  ["a.c:1:5: error: no ';'\n  int a\n      ^\nmake: *** [Makefile:2: a] Error 1\n", "a.c:1:5: error: no ';'"],
  ["ValueError: bad row\r\nJob failed\r\n", "ValueError: bad row"],
  ["10%\r50%\r\u001b[31mdisk full\u001b[0m\n", "disk full"],
  ["磁盘已满\n-----\n", "磁盘已满"],
  [`Error: got over\n${"a step\n".repeat(30)}too few rows\n`, "too few rows"],
  ["\n ^\n", undefined],
])("the cause in %j", (log, cause) => expect(findCauseLine(log)).toBe(cause));

test("stdout gives the cause only where stderr has none as sure", () => {
  expect(findCauseLine("too few rows\n", '{"rows": 1}')).toBe("too few rows");
  expect(findCauseLine("x.py:1: UserWarning: old\n", recorded("dbt-test"))).toMatch(/^Failure in test/);
});

test.each([
  ["exit status 1: Error: no\n    at f (a.js:1:1)\nNode.js v20.20.2", "exit status 1: Error: no"],
  ["exit status 1:\nthrow e\n^\n\nError: no\n    at f (a.js:1:1)\n\nNode.js v20.20.2", "exit status 1: Error: no"],
  ["Error: no\n    at f (a.js:1:1)\ncaused by Error: down", "Error: no caused by Error: down"],
  ["exit status 1\nThis is not a transient error, so it was not retried", "exit status 1"],
])("the stored error %j on one line", (error, summary) => expect(summarizeError(error)).toBe(summary));
