import { boundsOf, partitionKinds } from "../../core/partitions/partition.js";
import { boundsIn, ticksAfter } from "../../core/schedules/timeline.js";
import { UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { wallTime } from "../../util/time/zones.js";
import { defineCommand, jsonUsage } from "../command.js";
import { loadGraph } from "../load-graphs.js";
import { fileHelp, graphOption, wholeNumber } from "../options.js";
import { type Column, printReport } from "../output/table.js";

interface Row {
  readonly at: string;
  readonly partition: string;
  readonly start?: string;
  readonly end?: string;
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

export default defineCommand({
  examples: ["graph.toml --from 2026-03-07T12:00Z --count 3"],
  usage: () =>
    jsonUsage()
      .argument("<file>", fileHelp)
      .addOption(graphOption())
      .option("--from <time>", "list the ticks after this time (default: now)")
      .option("--count <n>", "how many ticks to list", wholeNumber(1, 100_000), 10),
  async run(file, flags) {
    const graph = (await loadGraph(file, { ...flags, warnings: true }))?.graph;
    if (!graph) return 1;
    const { timezone } = graph.partitioning;
    if (!graph.schedule)
      throw new UserError(`${graph.name} has no schedule; give it one, such as "0 2 * * *" for each day at 02:00`);
    const rows: Row[] = [];
    for (const { atMs, partition } of ticksAfter(
      graph,
      flags.from === undefined ? Date.now() : parseTime(flags.from, timezone),
    )) {
      const bounds = boundsIn(graph, partition);
      if (!bounds && partition !== "none") break;
      const row = {
        at: formatTime(atMs),
        partition,
        start: bounds && formatTime(bounds.start_ms),
        end: bounds && formatTime(bounds.end_ms),
      };
      if (rows.push(row) === flags.count) break;
    }
    const local = ({ at }: Row): string =>
      formatTime(wallTime(Date.parse(at), timezone))
        .slice(0, 16)
        .replace("T", " ");
    const columns: Column<Row>[] = [
      "at",
      ...(timezone === "UTC" ? [] : [{ title: timezone, cell: local }]),
      "partition",
      "start",
      "end",
    ];
    printReport(flags, columns, rows);
    return 0;
  },
});
