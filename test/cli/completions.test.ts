// Which completions are offered. test/long/tools.test.ts tries them in real shells.
import { expect, test } from "vitest";
import { complete } from "../../src/cli/completions/complete.js";
import { buildProgram } from "../../src/cli/program.js";

test.each([
  ["val", ["validate"]],
  ["help val", ["validate"]],
  ["--env-file run val", ["validate"]],
  ["state gr", ["grants"]],
  ["token li", ["link", "list"]],
  ["backfill sales --dry", ["--dry-run"]],
  ["backfill sales --fa", []],
  ["--env-file --env-file run --sta", ["--stale"]],
  ["run graph.toml --sta", ["--stale"]],
  ["state get --env", ["--env-file"]],
  ["state grants --role w", ["worker"]],
  ["state grants --role=w", ["worker"]],
  ["completions ", ["bash", "zsh", "fish"]],
  ["completions bash --a", []],
  ["run --concurrency 2 ", "files"],
  ["run --concurrency ", []],
  ["run graph.toml ", []],
  ["validate a.toml ", "files"],
  ["status --env-file=", "files"],
  ["status --store ", "folders"],
  ["nonsense ", []],
])("after %j", async (line, expected) => {
  const typed = line.split(" ");
  const { kind, words } = complete(await buildProgram(typed.slice(0, -1)), typed);
  expect(kind === "words" ? words.map(([word]) => word) : kind).toEqual(expected);
});
