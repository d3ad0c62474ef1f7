import type { Graph, Keying } from "../../core/graph/graph.js";
import { readGraphOptions } from "../../core/graph/options.js";
import { startsOnSources } from "../../core/graph/sources.js";
import type { Table, TableProblem } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import {
  boundsOf,
  edgePartition,
  examplePartition,
  normalizePartition,
  type Partitioning,
  partitionAt,
  partitionKinds,
} from "../../core/partitions/partition.js";
import { partitionKeyHint, partitionKeyPattern } from "../../core/partitions/partition-keys.js";
import { coverageOf, mostTicks } from "../../core/schedules/coverage.js";
import { type Cron, CronError, parseCron } from "../../core/schedules/cron.js";
import { cronAmbiguity } from "../../core/schedules/cron-ambiguity.js";
import { UsageError } from "../../util/errors.js";
import { didYouMean, quote } from "../../util/text.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { isZone } from "../../util/time/zones.js";
import { batchWarnings } from "./batch.js";
import { readCalendar } from "./calendar.js";
import { readLabels, readName } from "./names.js";

export type GraphHeader = Omit<Graph, "alerts" | "nodes" | "byName" | "byId" | "sources" | "vars">;

function readZone(table: Table): string {
  const zone = table.string("timezone", 'The IANA time zone of the schedule and partitions. Default: "UTC".') ?? "UTC";
  if (isZone(zone)) return zone;
  const zones = (): string[] => Intl.supportedValuesOf("timeZone");
  const byCity = (): string | undefined =>
    zones().find((name) => name.toLowerCase().endsWith(`/${zone.toLowerCase().replaceAll(" ", "_")}`));
  table.report(
    ["timezone"],
    `"timezone" ${quote(zone)} is not a time zone`,
    () => didYouMean(byCity() ?? zone, zones()) ?? 'write an IANA name, such as "Europe/Berlin"',
  );
  return "UTC";
}

function readCron(table: Table): Cron | undefined {
  const text = table.string("schedule", 'A cron expression, such as "30 2 * * *".');
  try {
    return text === undefined ? undefined : parseCron(text);
  } catch (error) {
    if (!(error instanceof CronError)) throw error;
    return table.report(["schedule"], `"schedule" is not cron: ${error.message}`, '"30 2 * * *" is every day at 02:30');
  }
}

function checkSchedule(table: Table, cron: Cron, partitioning: Partitioning): undefined {
  const { kind } = partitioning;
  if (kind === "minutely") return;
  if (kind === "none") {
    const hint = 'add partition = "daily", or current = true to rerun the graph at each tick';
    return table.report(["schedule"], 'a "schedule" needs a time partition', hint);
  }
  const most = mostTicks(cron, kind, partitioning);
  const hint = "each partition runs once, so fire less often, choose a finer partition, or add current = true";
  if (most > 1) table.report(["schedule"], `"schedule" fires up to ${most} times in one ${kind} partition`, hint);
}

function readStart(table: Table, partitioning: Partitioning | undefined): string | undefined {
  const value = table.raw("start", "The first partition, or a date within it.");
  if (value === undefined || !partitioning) return undefined;
  const { kind } = partitioning;
  if (kind === "none") return table.report(["start"], '"start" needs a time partition', 'add partition = "daily"');
  // The value may be a TOML date, or a number if the partition's name is all digits.
  const text = value instanceof Date ? value.toISOString() : typeof value === "object" ? "" : String(value);
  try {
    return edgePartition(normalizePartition(text), partitioning, "first");
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const instant = parseInstant(text, partitioning.timezone);
    const hint = `write start = "2026-01-01", or "${examplePartition(kind)}"`;
    if (instant !== undefined) {
      const key = partitionAt(instant, kind, partitioning.timezone, partitioning.weekStart);
      if (boundsOf(key, partitioning)?.start_ms === instant) return key;
      // Rounding down would silently turn midnight in another time zone into the day before.
      return table.report(["start"], `"start" must be when a partition begins, and lies within ${key}`, hint);
    }
    if (!(value instanceof Date)) return table.mistyped(["start"], "a date or a partition", value, hint);
    return table.report(["start"], `"start" must name a day from 1970 on, and is ${text}`, hint);
  }
}

function readKeying(table: Table): Keying | undefined {
  const listed = table.strings("keys", "Partition keys, such as customers. Each gets its own run.");
  const from = readName(table, "keys_from", "The asset whose newest output lists the partition keys.");
  if (listed && from !== undefined) table.refuse(["keys_from"], 'it has both "keys" and "keys_from"', "keep one");
  if (!listed) return from === undefined ? undefined : { from };
  if (listed.length === 0) table.report(["keys"], '"keys" is empty', 'name some, as in ["acme", "north-wind"]');
  if (listed.length > limits.keys)
    table.report(["keys"], `it has ${listed.length} keys, past the limit of ${limits.keys}`);
  const keys = new Set<string>();
  for (const [position, key] of listed.entries()) {
    if (key === undefined) continue;
    if (!partitionKeyPattern.test(key))
      table.report(["keys", position], `${quote(key)} is not a key`, partitionKeyHint);
    else if (keys.has(key)) table.report(["keys", position], `the key ${quote(key)} is listed twice`);
    keys.add(key);
  }
  return { listed: [...keys].sort() };
}

/**
 * Returns a warning about a schedule. Ambiguity is no error, since a graph that was published with it must still load.
 * Coverage is not part of validation, since it scans years of days.
 */
function scheduleProblem({ schedule, partitioning, isCurrent }: Graph): { problem: string; hint: string } | undefined {
  const { kind } = partitioning;
  const ambiguity = schedule && cronAmbiguity(schedule);
  if (ambiguity || !schedule || kind === "none" || kind === "minutely") return ambiguity;
  const coverage = coverageOf(schedule, kind, partitioning, isCurrent);
  if (coverage === "all") return undefined;
  return coverage === "some"
    ? { problem: `does not fire in every ${kind} partition`, hint: "the others run only if you start them" }
    : { problem: "never fires", hint: "no such day exists" };
}

export function graphWarnings(graph: Graph): TableProblem[] {
  const consumed = new Set(graph.nodes.flatMap(({ sources }) => sources));
  const idle = graph.sources.flatMap((source, index) => {
    // With a trigger, an unconsumed source still decides when a run starts.
    if (consumed.has(source) || startsOnSources(graph)) return [];
    const hint = (): string => `name ${quote(source.name)} in "consumes", or remove it`;
    return { path: ["source", index], message: `source ${quote(source.name)}: no node consumes it`, hint };
  });
  const found = scheduleProblem(graph);
  const others = [...idle, ...batchWarnings(graph)];
  if (!found) return others;
  const message = `[graph]: "schedule" ${found.problem}`;
  return [{ path: ["graph", "schedule"], message, hint: () => found.hint }, ...others];
}

/** Reads the `[graph]` table. `kindIsKnown` is false if its `partition` is invalid. */
export function readHeader(table: Table): { header: GraphHeader; kindIsKnown: boolean } {
  const name =
    readName(table.require("name", 'add name = "my_graph"'), "name", "Lower-case letters, digits and _.") ?? "";
  const renamedFrom = readName(table, "renamed_from", "The graph's old name, whose history it keeps.");
  if (renamedFrom === name)
    table.report(
      ["renamed_from"],
      `it cannot be renamed from its own name, ${quote(name)}`,
      "write the name that it had",
    );
  const kind = table.keyword("partition", partitionKinds, 'The span of time that one run processes. Default: "none".');
  const kindIsKnown = kind !== undefined || !table.has("partition");
  const schedule = readCron(table);
  const isCurrent = table.boolean("current", "Each tick reruns the partition that is still open.") ?? false;
  const lookback = table.integer("lookback", 0, limits.lookback, "How many earlier partitions a tick reruns.") ?? 0;
  const rerunOption = isCurrent ? "current" : lookback > 0 && "lookback";
  if (rerunOption && !table.has("schedule"))
    table.refuse(
      [rerunOption],
      `${quote(rerunOption)} applies to scheduled runs, but there is no "schedule"`,
      `add schedule = "${!kind || kind === "none" || kind === "minutely" ? "*/10 * * * *" : `@${kind}`}"`,
    );
  if (lookback > 0 && kindIsKnown && (kind ?? "none") === "none")
    table.refuse(["lookback"], '"lookback" needs a time partition', 'add partition = "daily"');
  const calendar = readCalendar(table, kindIsKnown ? (kind ?? "none") : undefined);
  const partitioning = { kind: kind ?? "none", timezone: readZone(table), ...calendar };
  if (schedule && kindIsKnown && !isCurrent) checkSchedule(table, schedule, partitioning);
  if (schedule && isCurrent && calendar.days && coverageOf(schedule, "daily", calendar, true) === "none")
    table.report(
      ["schedule"],
      '"schedule" never fires on one of the "days"',
      'with "current", a tick runs its own day',
    );
  const header = {
    name,
    id: name,
    renamedFrom,
    description: table.string("description", "Any text."),
    labels: readLabels(table),
    keying: readKeying(table),
    partitioning,
    schedule,
    isCurrent,
    lookback,
    start: readStart(table, kindIsKnown ? partitioning : undefined),
    ...readGraphOptions(table),
  };
  table.finish((key) => (key === "vars" || key === "defaults" ? `write a [${key}] table of its own` : undefined));
  return { header, kindIsKnown };
}
