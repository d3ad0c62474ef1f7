import { boundsOf, partitionKinds } from "../../core/partitions/partition.js";
import { boundsIn, ticksAfter } from "../../core/schedules/timeline.js";
import { onlyGraph } from "../../runtime/runtime.js";
import { UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { wallTime } from "../../util/time/zones.js";
import { loadAndReport, withRuntime } from "../load-graphs.js";
import { type Column, printReport } from "../output/table.js";
import type { ExitCode } from "../store.js";

interface Options {
  readonly graph?: string;
  readonly from?: string;
  readonly count: number;
  readonly json?: boolean;
}

interface Row {
  readonly at: string;
  readonly partition: string;
  readonly start: string | undefined;
  readonly end: string | undefined;
}

/** Parses a partition or an instant. A time without an offset is read in `zone`. */
function parseTime(text: string, zone: string): number {
  const [start] = partitionKinds.flatMap(
    (kind) => boundsOf(text.replace(/^(\d{4})-(W?\d\d)$/, "$1$2"), { kind, timezone: zone }) ?? [],
  );
  if (start && start.start_ms >= 0 && text < "9000") return start.start_ms;
  const instant = parseInstant(text, zone);
  if (instant !== undefined) return instant;
  throw new UsageError(
    `--from ${quote(text)} is not a time; write 2026-09-15T02:00:00Z, or 2026-09-15 in the graph's zone`,
  );
}

export async function scheduleCommand(file: string, options: Options): Promise<ExitCode> {
  const { definitions } = await withRuntime(undefined, (runtime) =>
    loadAndReport(runtime, file, { ...options, warnings: true }),
  );
  if (definitions.length === 0) return 1;
  const { graph } = onlyGraph(file, definitions, "--graph NAME");
  const { timezone } = graph.partitioning;
  if (!graph.schedule)
    throw new UserError(`${graph.name} has no schedule; give it one, such as "0 2 * * *" for each day at 02:00`);
  const rows: Row[] = [];
  for (const { atMs, partition } of ticksAfter(
    graph,
    options.from === undefined ? Date.now() : parseTime(options.from, timezone),
  )) {
    const bounds = boundsIn(graph, partition);
    if (!bounds && partition !== "none") break;
    const row = {
      at: formatTime(atMs),
      partition,
      start: bounds && formatTime(bounds.start_ms),
      end: bounds && formatTime(bounds.end_ms),
    };
    if (rows.push(row) === options.count) break;
  }
  const local = ({ at }: Row): string =>
    formatTime(wallTime(Date.parse(at), timezone))
      .slice(0, 16)
      .replace("T", " ");
  const columns: Column<Row>[] = [
    { title: "AT", cell: (row) => row.at },
    ...(timezone === "UTC" ? [] : [{ title: timezone, cell: local }]),
    { title: "PARTITION", cell: (row) => row.partition },
    { title: "START", cell: (row) => row.start },
    { title: "END", cell: (row) => row.end },
  ];
  printReport(options, columns, rows);
  return 0;
}
