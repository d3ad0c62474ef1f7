// Writes the SQL that finds each row's partition in a batch.

import type { BatchPartition } from "../../../core/batches/range.js";
import { timeOf } from "../../../core/partitions/partition-keys.js";
import { safePartition } from "../../../core/runs/ids.js";
import { sqlName, sqlText } from "../../../core/sql/query.js";
import { nullType } from "../../../core/tables/combine.js";
import type { Column } from "../../../core/tables/description.js";
import type { SplitPlan } from "../../../core/tables/ports.js";
import { TaskError } from "../../../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../../../util/text.js";
import { dayMs } from "../../../util/time/zones.js";

/** The position of a row that belongs to no partition. */
export const outside = -1;
/** The position of a row whose label says more than its partition does, so that the label must not be dropped. */
export const mislabelled = -2;

type Span = readonly [startMs: number, endMs: number];

/** SQL for a cell's time in microseconds. The time on the wall counts only where there is no instant. */
interface Times {
  readonly instant: string;
  readonly wall: string;
}

const noTime = "CAST(NULL AS BIGINT)";
/** Matches a time that goes on with its zone. */
const zonedText = String.raw`:[\d.]+\s*[^\d\s.:]`;

/** @throws TaskError if the table has no such column, or it cannot tell the partitions apart. */
export function splittingColumn({ by, needsTimes }: SplitPlan, columns: readonly Column[]): Column {
  const names = columns.map(({ name }) => name);
  const column = columns.find(({ name }) => name.toLowerCase() === by.toLowerCase());
  if (!column) {
    const hint = didYouMean(by, names) ?? `its columns are ${someOf(names, 8)}`;
    throw new TaskError(clauses(`its table has no column ${quote(by)}, which "partition_by" names`, hint));
  }
  const { name, type } = column;
  if (/^(TIMESTAMP[\w ]*|VARCHAR)$/.test(type) || type === nullType || (type === "DATE" && !needsTimes)) return column;
  const wanted = needsTimes ? "a timestamp" : "a date or a timestamp";
  throw new TaskError(`"partition_by" names the column ${quote(name)} of the type ${type}; name or add ${wanted}`);
}

/** Returns SQL for the start of the partition that a text names. */
function startOfNamed(cell: string, partitions: readonly BatchPartition[]): string {
  const starts = new Map(
    partitions.flatMap(({ partition, bounds }) =>
      [timeOf(partition), safePartition(partition)].map((text) => [sqlText(text), bounds.start_ms * 1000] as const),
    ),
  );
  return `[${[...starts.values()]}][CAST(enum_code(TRY_CAST(${cell} AS ENUM(${[...starts.keys()]}))) AS BIGINT) + 1]`;
}

/**
 * A date is compared as it is written. DuckDB may know other rules for a zone than Node does, and an hour's difference
 * at midnight would move a whole day's rows.
 */
function timesOf({ name, type }: Column, { partitions, needsTimes }: SplitPlan): Times {
  const cell = sqlName(name);
  // A cast from nanoseconds may round, and so move a row to the next partition.
  const micros = `epoch_ns(${cell}) // 1000`;
  if (type === "TIMESTAMPTZ_NS") return { instant: micros, wall: noTime };
  const time = type === "TIMESTAMP_NS" ? `make_timestamp(${micros})` : cell;
  const instant = `epoch_us(TRY_CAST(${time} AS TIMESTAMPTZ))`;
  const wall = needsTimes ? noTime : `epoch_us(TRY_CAST(${time} AS TIMESTAMP))`;
  if (type !== "VARCHAR")
    return needsTimes || type.endsWith("TIME ZONE") ? { instant, wall: noTime } : { instant: noTime, wall };
  const isInstant = needsTimes ? `length(trim(${cell})) > 10` : `regexp_matches(${cell}, '${zonedText}')`;
  return {
    instant: `coalesce(${startOfNamed(cell, partitions)}, CASE WHEN ${isInstant} THEN ${instant} END)`,
    wall: `CASE WHEN NOT ${isInstant} THEN ${wall} END`,
  };
}

/** Returns SQL that finds the position of a time's span by halving. The spans may have gaps. */
function search(time: string, spans: readonly Span[], offset = 0): string {
  const half = spans.length >> 1;
  const [start, end] = (spans[half] as Span).map((ms) => ms * 1000);
  if (half === 0) return `CASE WHEN ${time} >= ${start} AND ${time} < ${end} THEN ${offset} ELSE ${outside} END`;
  const [earlier, later] = [search(time, spans.slice(0, half), offset), search(time, spans.slice(half), offset + half)];
  return `CASE WHEN ${time} < ${start} THEN ${earlier} ELSE ${later} END`;
}

function daysOf({ bounds: { date, start_ms, end_ms } }: BatchPartition): Span {
  const startMs = Date.parse(date);
  return [startMs, startMs + Math.round((end_ms - start_ms) / dayMs) * dayMs];
}

/**
 * Returns a query with the position of each row's partition in the column `position`. That name, with one more
 * character, must be free too. The connection must have the graph's time zone.
 */
export function withPositions(
  sql: string,
  plan: SplitPlan,
  columns: { readonly by: Column; readonly label: Column | undefined; readonly position: string },
): string {
  const { by, label, position } = columns;
  const spans = {
    instant: plan.partitions.map(({ bounds }): Span => [bounds.start_ms, bounds.end_ms]),
    wall: plan.partitions.map(daysOf),
  };
  const kindsOf = (times: Times) => (["instant", "wall"] as const).filter((kind) => times[kind] !== noTime);
  const [times, found] = [timesOf(by, plan), `${position}f`];
  const kinds = kindsOf(times).map((kind) => [kind, `${position}${kind[0]}`] as const);
  const timed = `SELECT *, ${kinds.map(([kind, name]) => `${times[kind]} AS ${name}`)} FROM (${sql})`;
  const searches = kinds.map(([kind, name]) => `WHEN ${name} IS NOT NULL THEN ${search(name, spans[kind])}`);
  const placed = `SELECT *, CASE ${searches.join(" ")} ELSE ${outside} END AS ${label ? found : position} FROM (${timed})`;
  if (!label) return placed;
  const labels = timesOf(label, plan);
  const isOwn = kindsOf(labels).map(
    (kind) => `${labels[kind]} = [${spans[kind].map(([startMs]) => startMs * 1000)}][${found} + 1]`,
  );
  const isKept = [`${found} = ${outside}`, `${sqlName(label.name)} IS NULL`, ...isOwn].join(" OR ");
  return `SELECT *, CASE WHEN ${isKept} THEN ${found} ELSE ${mislabelled} END AS ${position} FROM (${placed})`;
}
