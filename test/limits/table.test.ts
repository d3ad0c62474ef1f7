import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatBytes, limits } from "../../src/core/limits.js";
import { repository } from "../support/project.js";

/** Past these nothing happens that a user could see. */
const unlisted = ["inlineCountsBytes", "defaultSlots"];

/** By a row's title, the limits whose figures its second cell gives, in order. */
const rows = {
  "A graph's top-level code, in TypeScript or Python": ["loadMs"],
  "A graph file, or a TypeScript graph's bundle": ["definitionBytes", "nodes", "edges"],
  "Nesting in a TOML file": ["tomlNesting"],
  "A graph's validation errors": ["faults"],
  "A graph's name and a node's, together": ["nameBytes"],
  "An asset's name": ["assetNameBytes"],
  "`retries`": ["retries"],
  "`priority`": ["priority", "0"],
  "A duration": ["durationYears"],
  "A graph's shipped `files`": ["shippedFiles", "shippedBytes"],
  "`max_active_runs`, `--max-active`": ["activeRuns", "backfillRuns"],
  "`batch`": ["batch", "activeRuns"],
  "Runs in one `--from` and `--to`": ["partitionsInRange", "partitionsInBackfill"],
  "Runs of one range or backfill that only wait": ["waitingRuns"],
  "A graph's sources; the items of `reads` or `writes`": ["sources", "paths"],
  "The item of a partition key": ["keyItemBytes"],
  "A graph's partition keys": ["keys", "keyCharacters", "keysBytes"],
  "A graph's `vars` together": ["varsCharacters"],
  "`lookback`": ["lookback"],
  "A graph's alerts": ["alerts"],
  "The partitions of one source, unless it has `all`": ["window"],
  "How long a stream of changes can put off a refresh": ["debounces"],
  "Slots in a pool": ["slots"],
  "Pools that a graph declares, and that a node names": ["pools", "poolsOfNode"],
  "A pool's rate": ["rateCount", "rateDays"],
  "Items of a mapped node": ["items"],
  "An output, or a mapped node's outputs together": ["outputBytes"],
  "An output that its record holds": ["inlineOutputBytes"],
  "Nesting in an output": ["nesting"],
  "One task's inputs together": ["inputsBytes"],
  "Inputs in `SWALE_INPUTS`": ["inputsVariableBytes"],
  "A rendered command, argument or variable": ["128 KiB"],
  "Redirects of `http`": ["redirects"],
  "A wait that `RetryLater` or `Retry-After` asks for": ["retryAfterHours"],
  "Putting a task off without using a retry": ["retriesLater", "retryAfterHours"],
  "Workers that die in a row while running one task": ["losses"],
  "An error": ["errorCharacters"],
  "One attempt's log": ["logBytes"],
  "A program's log that is not yet stored": ["logWaitBytes"],
  "A function's log that is not yet stored": ["logBacklogBytes"],
  "A key in State": ["stateKeyCharacters"],
  "A value in State": ["stateValueBytes", "stateNesting"],
  "A bucket's name, with its namespace": ["bucketNameCharacters"],
  "A time to live": ["ttlLeastMs", "ttlYears"],
  "A request's body": ["requestBodyBytes"],
  "One answer of the API": ["pageItems", "pageNodes", "gridCells"],
  "Event streams; requests that wait for the store": ["eventStreams", "requestsAtOnce", "storeWaitMs"],
  "Connections to the web server": ["connections"],
  "Waiting for a store that does not answer": ["storeWaitMs"],
};

function figureOf(name) {
  const limit = limits[name];
  if (limit === undefined) return name;
  if (name.endsWith("Ms")) return `${limit / 1000} s`;
  if (!name.endsWith("Bytes")) return limit.toLocaleString("en");
  return limit < 1000 * 1024 || limit % 2 ** 20 === 0 ? formatBytes(limit) : `${limit.toLocaleString("en")} bytes`;
}

test("the manual's table has every limit, with its figure", () => {
  const [table] = /^(\|.*\n)+/m.exec(readFileSync(join(repository, "docs/reference/limits.md"), "utf8"));
  const cells = table
    .trimEnd()
    .split("\n")
    .slice(2)
    .map((line) => line.slice(2).split(" | "));
  const figures = cells.map(([title, limit]) => [title, limit.match(/\d+(,\d{3})*( (s|bytes|[KM]iB)\b)?/g)]);
  expect(figures).toEqual(Object.entries(rows).map(([title, names]) => [title, names.map(figureOf)]));
  expect(Object.keys(limits).filter((name) => !Object.values(rows).flat().includes(name))).toEqual(unlisted);
});
