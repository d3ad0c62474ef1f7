// Reads the `[graph]` table.

import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import {
  boundsOf,
  edgePartition,
  examplePartition,
  normalizePartition,
  type Partitioning,
  type PartitionKind,
  partitionAt,
  partitionKinds,
} from "../../core/partitions/partition.js";
import { coverageOf, mostTicks } from "../../core/schedules/coverage.js";
import { type Cron, CronError, parseCron } from "../../core/schedules/cron.js";
import { cronAmbiguity } from "../../core/schedules/cron-ambiguity.js";
import { UsageError } from "../../util/errors.js";
import { didYouMean, quote } from "../../util/text.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { isZone } from "../../util/time/zones.js";
import type { Finding } from "../diagnostics.js";
import { noLabels, readLabels } from "./labels.js";
import { readName } from "./names.js";
import { readKeying } from "./partition-keys.js";
import type { Table } from "./table.js";

export type GraphHeader = Omit<Graph, "alerts" | "nodes" | "byName" | "sources" | "vars">;

function readZone(table: Table): string {
  const zone = table.string("timezone") ?? "UTC";
  if (isZone(zone)) return zone;
  const zones = (): string[] => Intl.supportedValuesOf("timeZone");
  const byCity = (): string | undefined =>
    zones().find((name) => name.toLowerCase().endsWith(`/${zone.toLowerCase().replaceAll(" ", "_")}`));
  table.report(["timezone"], `"timezone" ${quote(zone)} is not a time zone`, {
    hint: () => didYouMean(byCity() ?? zone, zones()) ?? 'write an IANA name, such as "Europe/Berlin"',
  });
  return "UTC";
}

function readCron(table: Table): Cron | undefined {
  const text = table.string("schedule");
  try {
    return text === undefined ? undefined : parseCron(text);
  } catch (error) {
    if (!(error instanceof CronError)) throw error;
    return table.report(["schedule"], `"schedule" is not cron: ${error.message}`, {
      hint: () => '"30 2 * * *" is every day at 02:30',
    });
  }
}

function checkSchedule(table: Table, cron: Cron, kind: PartitionKind): void {
  if (kind === "minutely") return;
  if (kind === "none") {
    table.report(["schedule"], 'a "schedule" needs a time partition', {
      hint: () => 'add partition = "daily", or current = true to make it anew at each firing',
    });
    return;
  }
  const most = mostTicks(cron, kind);
  if (most > 1) {
    table.report(["schedule"], `"schedule" fires up to ${most} times in one ${kind} partition`, {
      hint: () => "a partition is made once: fire less often, choose a finer partition, or add current = true",
    });
  }
}

function readStart(table: Table, partitioning: Partitioning | undefined): string | undefined {
  const value = table.raw("start");
  if (value === undefined || !partitioning) return undefined;
  const { kind } = partitioning;
  if (kind === "none") {
    return table.report(["start"], '"start" needs a time partition', { hint: () => 'add partition = "daily"' });
  }
  // The value may be a TOML date, or a number if the partition's name is all digits.
  const text = value instanceof Date ? value.toISOString() : typeof value === "object" ? "" : String(value);
  try {
    return edgePartition(normalizePartition(text), partitioning, "first");
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const instant = parseInstant(text, partitioning.timezone);
    const hint = `write start = "2026-01-01", or "${examplePartition(kind)}"`;
    if (instant !== undefined) {
      const key = partitionAt(instant, kind, partitioning.timezone);
      if (boundsOf(key, partitioning)?.start_ms === instant) return key;
      // Rounding down would silently turn midnight in another time zone into the day before.
      return table.report(["start"], `"start" must be when a partition begins, and lies within ${key}`, {
        hint: () => hint,
      });
    }
    if (!(value instanceof Date)) return table.mistyped(["start"], "a date or a partition", value, hint);
    return table.report(["start"], `"start" must name a day from 1970 on, and is ${text}`, { hint: () => hint });
  }
}

function readFiles(table: Table): string[] {
  const patterns = table.strings("files") ?? [];
  if (patterns.length > 0 && patterns.every((pattern) => pattern?.startsWith("!"))) {
    table.report(["files"], '"files" only leaves files out', {
      hint: () => 'name some to ship first, as in "tasks/**"',
    });
  }
  return patterns.flatMap((pattern, position) => {
    if (pattern === undefined) return [];
    if (!/^!?(\/|~|$)|(^!?|[/{,])\.\.([/},]|$)/.test(pattern)) return pattern;
    table.report(["files", position], `"files" ${quote(pattern)} is not within the graph's folder`, {
      hint: () => 'a pattern starts from there, as in "tasks/**"; move or link other files into it',
    });
    return [];
  });
}

/** Warns if a schedule skips partitions. This is apart from validation, since it scans years of days. */
function scheduleWarnings({ schedule, partitioning: { kind } }: GraphHeader): Finding[] {
  if (!schedule || kind === "none" || kind === "minutely") return [];
  const coverage = coverageOf(schedule, kind);
  if (coverage === "all") return [];
  const [problem, hint] =
    coverage === "some"
      ? [`does not fire in every ${kind} partition`, "the partitions in between are made only by hand"]
      : ["never fires", "no such day exists"];
  return [{ path: ["graph", "schedule"], message: `[graph]: "schedule" ${problem}`, hint: () => hint }];
}

/** Warns of an ambiguous schedule. It is no error, since a graph that was published with one must still load. */
function ambiguousSchedule({ schedule }: GraphHeader): Finding[] {
  const found = schedule && cronAmbiguity(schedule);
  if (!found) return [];
  return [{ path: ["graph", "schedule"], message: `[graph]: "schedule" ${found.problem}`, hint: () => found.hint }];
}

export function graphWarnings(graph: Graph): Finding[] {
  const consumed = new Set(graph.nodes.flatMap(({ sources }) => sources));
  const idle = graph.sources.flatMap((source, index) => {
    // With a trigger, an unconsumed source still decides when a run starts.
    if (consumed.has(source) || graph.trigger) return [];
    const hint = (): string => `name ${quote(source.name)} in "consumes", or remove it`;
    return { path: ["source", index], message: `source ${quote(source.name)}: no node consumes it`, hint };
  });
  const ambiguous = ambiguousSchedule(graph);
  return [...(ambiguous.length > 0 ? ambiguous : scheduleWarnings(graph)), ...idle];
}

/** Reads the `[graph]` table. `kindIsKnown` is false if its `partition` is invalid. */
export function readHeader(table: Table): { header: GraphHeader; kindIsKnown: boolean } {
  const name = readName(table.require("name", 'add name = "my_graph"'), "name") ?? "";
  const kind = table.keyword("partition", partitionKinds);
  const kindIsKnown = kind !== undefined || !table.has("partition");
  const schedule = readCron(table);
  const [isCurrent, lookback] = [table.boolean("current") ?? false, table.integer("lookback", 0, limits.lookback) ?? 0];
  const rerunOption = isCurrent ? "current" : lookback > 0 && "lookback";
  if (rerunOption && !table.has("schedule"))
    table.report([rerunOption], `${quote(rerunOption)} says what a firing makes, and there is no "schedule"`, {
      onKey: true,
      hint: () => `add schedule = "${!kind || kind === "none" || kind === "minutely" ? "*/10 * * * *" : `@${kind}`}"`,
    });
  if (lookback > 0 && kindIsKnown && (kind ?? "none") === "none")
    table.report(["lookback"], '"lookback" needs a time partition', {
      onKey: true,
      hint: () => 'add partition = "daily"',
    });
  if (schedule && kindIsKnown && !isCurrent) checkSchedule(table, schedule, kind ?? "none");
  const partitioning = { kind: kind ?? "none", timezone: readZone(table) };
  const header = {
    name,
    description: table.string("description"),
    labels: readLabels(table, noLabels),
    keying: readKeying(table),
    partitioning,
    schedule,
    isCurrent,
    lookback,
    start: readStart(table, kindIsKnown ? partitioning : undefined),
    maxActiveRuns: table.integer("max_active_runs", 1, limits.activeRuns),
    files: readFiles(table),
    trigger: table.keyword("trigger", ["sources"]),
    refresh: table.boolean("refresh") ?? false,
    catchupMs: table.duration("catchup")?.ms,
    secrets: table.strings("secrets")?.filter((variable) => variable !== undefined) ?? [],
  };
  table.finish((key) => (key === "vars" || key === "defaults" ? `write a [${key}] table of its own` : undefined));
  return { header, kindIsKnown };
}
