// Reads the `[graph]` table.

import { type Cron, CronError, parseCron } from "../model/cron.js";
import { ambiguityOf } from "../model/cron-ambiguity.js";
import { UsageError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { parseInstant } from "../model/instants.js";
import { limits } from "../model/limits.js";
import {
  boundsOf,
  compactKey,
  edgeOf,
  exampleKey,
  type Partitioning,
  type PartitionKind,
  partitionAt,
  partitionKinds,
} from "../model/partition.js";
import { coverageOf, mostFirings } from "../model/schedule.js";
import { didYouMean, quote } from "../model/text.js";
import { isZone } from "../model/zone.js";
import type { Finding } from "./faults.js";
import { readKeying } from "./keys.js";
import { noLabels, readLabels } from "./labels.js";
import { readName } from "./names.js";
import type { Table } from "./table.js";

export type Header = Omit<Graph, "alerts" | "nodes" | "byName" | "sources" | "vars">;

function readZone(table: Table): string {
  const zone = table.string("timezone") ?? "UTC";
  if (isZone(zone)) return zone;
  const zones = (): string[] => Intl.supportedValuesOf("timeZone");
  const byCity = (): string | undefined =>
    zones().find((name) => name.toLowerCase().endsWith(`/${zone.toLowerCase().replaceAll(" ", "_")}`));
  table.fault(["timezone"], `"timezone" ${quote(zone)} is not a time zone`, {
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
    return table.fault(["schedule"], `"schedule" is not cron: ${error.message}`, {
      hint: () => '"30 2 * * *" is every day at 02:30',
    });
  }
}

function checkSchedule(table: Table, cron: Cron, kind: PartitionKind): void {
  if (kind === "minutely") return;
  if (kind === "none") {
    table.fault(["schedule"], 'a "schedule" needs a time partition', {
      hint: () => 'add partition = "daily", or current = true to make it anew at each firing',
    });
    return;
  }
  const most = mostFirings(cron, kind);
  if (most > 1) {
    table.fault(["schedule"], `"schedule" fires up to ${most} times in one ${kind} partition`, {
      hint: () => "a partition is made once: fire less often, choose a finer partition, or add current = true",
    });
  }
}

function readStart(table: Table, partitioning: Partitioning | undefined): string | undefined {
  const value = table.raw("start");
  if (value === undefined || !partitioning) return undefined;
  const { kind } = partitioning;
  if (kind === "none") {
    return table.fault(["start"], '"start" needs a time partition', { hint: () => 'add partition = "daily"' });
  }
  // The value may be a TOML date, or a number if the partition's name is all digits.
  const text = value instanceof Date ? value.toISOString() : typeof value === "object" ? "" : String(value);
  try {
    return edgeOf(compactKey(text), partitioning, "first");
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const instant = parseInstant(text, partitioning.timezone);
    const hint = `write start = "2026-01-01", or "${exampleKey(kind)}"`;
    if (instant !== undefined) {
      const key = partitionAt(instant, kind, partitioning.timezone);
      if (boundsOf(key, partitioning)?.start_ms === instant) return key;
      // Rounding down would silently turn midnight in another time zone into the day before.
      return table.fault(["start"], `"start" must be when a partition begins, and lies within ${key}`, {
        hint: () => hint,
      });
    }
    if (!(value instanceof Date)) return table.mistyped(["start"], "a date or a partition", value, hint);
    return table.fault(["start"], `"start" must name a day from 1970 on, and is ${text}`, { hint: () => hint });
  }
}

function readFiles(table: Table): string[] {
  const patterns = table.strings("files") ?? [];
  if (patterns.length > 0 && patterns.every((pattern) => pattern?.startsWith("!"))) {
    table.fault(["files"], '"files" only leaves files out', {
      hint: () => 'name some to ship first, as in "tasks/**"',
    });
  }
  return patterns.flatMap((pattern, position) => {
    if (pattern === undefined) return [];
    if (!/^!?(\/|~|$)|(^!?|[/{,])\.\.([/},]|$)/.test(pattern)) return pattern;
    table.fault(["files", position], `"files" ${quote(pattern)} is not within the graph's folder`, {
      hint: () => 'a pattern starts from there, as in "tasks/**"; move or link other files into it',
    });
    return [];
  });
}

/** Warns if a schedule skips partitions. This is apart from validation, since it scans years of days. */
function scheduleWarnings({ schedule, partitioning: { kind } }: Header): Finding[] {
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
function ambiguousSchedule({ schedule }: Header): Finding[] {
  const found = schedule && ambiguityOf(schedule);
  if (!found) return [];
  return [{ path: ["graph", "schedule"], message: `[graph]: "schedule" ${found.problem}`, hint: () => found.hint }];
}

export function warningsOf(graph: Graph): Finding[] {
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
export function readHeader(table: Table): { header: Header; kindIsKnown: boolean } {
  const name = readName(table.require("name", 'add name = "my_graph"'), "name") ?? "";
  const kind = table.keyword("partition", partitionKinds);
  const kindIsKnown = kind !== undefined || !table.has("partition");
  const schedule = readCron(table);
  const [isCurrent, lookback] = [table.boolean("current") ?? false, table.integer("lookback", 0, limits.lookback) ?? 0];
  const remaking = isCurrent ? "current" : lookback > 0 && "lookback";
  if (remaking && !table.has("schedule"))
    table.fault([remaking], `${quote(remaking)} says what a firing makes, and there is no "schedule"`, {
      onKey: true,
      hint: () => `add schedule = "${!kind || kind === "none" || kind === "minutely" ? "*/10 * * * *" : `@${kind}`}"`,
    });
  if (lookback > 0 && kindIsKnown && (kind ?? "none") === "none")
    table.fault(["lookback"], '"lookback" needs a time partition', {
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
