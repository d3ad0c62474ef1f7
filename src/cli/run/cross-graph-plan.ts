// Prints the plan for `--upstream` and `--downstream`.

import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { AppContext, HashedGraph } from "../../features/context.js";
import { planAcrossGraphs, type Step } from "../../features/cross-graph/plan.js";
import { dirsOf } from "../../runtime/runtime.js";
import { plural, someOf } from "../../util/text.js";
import { flagWords } from "../options.js";
import { type Column, printReport } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { noteAccept, type RunFlags, runLine } from "./options.js";

function rowsOf({ run, nodes, isAutomatic, obstacle }: Step, messages: ReadonlyMap<unknown, string>) {
  return Array.from(nodes, ([{ name: node }, { cause, isCertain }]) => ({
    ...run.name,
    node,
    reason: cause.reason,
    certain: isCertain,
    automatic: isAutomatic && !obstacle,
    blocked: messages.get(obstacle),
  }));
}

type Row = ReturnType<typeof rowsOf>[number];

const outlookOf = ({ certain, automatic, blocked }: Row): string =>
  blocked ? "blocked" : `${certain ? "yes" : "maybe"}${automatic ? ", by a daemon" : ""}`;

const columns: Column<Row>[] = [
  "graph",
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  "node",
  { title: "RUNS", cell: outlookOf, style: (row) => (row.blocked ? "red" : undefined) },
  "reason",
];

export async function printCrossGraphPlan(
  app: AppContext,
  file: string,
  definition: HashedGraph,
  partitions: readonly string[],
  options: RunFlags,
  suggestionFor: (node: string) => string | undefined,
): Promise<void> {
  const { groups, obstacles, ...plan } = await planAcrossGraphs(app, definition, dirsOf(file), partitions, options);
  const rekeyed = [...new Set([...plan.rekeyed, ...plan.rekeyedBelow])];
  const messages = new Map(Array.from(obstacles, (obstacle) => [obstacle, obstacle.describe()]));
  const steps = groups.flatMap((group) => group.steps).filter(({ nodes }) => nodes.size > 0);
  const rows = steps
    .flatMap((step) => rowsOf(step, messages))
    .map((row) => (row.graph === definition.graph.name ? { ...row, suggestion: suggestionFor(row.node) } : row));
  if (rows.length > 0) printReport(options, columns, rows);
  for (const message of messages.values()) terminal.warn(message);
  if (rekeyed.length > 0)
    terminal.warn(
      `the partition keys of ${someOf(rekeyed)} may change, or their items; "run" remakes their list first, and plans again`,
    );
  if (options.json) return;
  if (rows.length === 0) {
    const sides = [options.upstream && "upstream", options.downstream && "downstream"].filter(Boolean).join(" and ");
    terminal.note(
      `${definition.graph.name} is up to date, and so is ${messages.size > 0 ? "the rest" : "everything"} ${sides}`,
    );
    return;
  }
  const open = steps.filter(({ obstacle }) => !obstacle);
  if (open.length === 0) return;
  const tasks = rows.filter(({ blocked }) => !blocked);
  const [graphs, unsure] = [new Set(tasks.map(({ graph }) => graph)), tasks.filter(({ certain }) => !certain)];
  const flags = options.all ? ["--all"] : flagWords({ stale: true, rerun: options.rerun });
  const cutoffNote = unsure.length > 0 ? `, of which a cutoff may skip ${unsure.length}` : "";
  terminal.note(
    `${plural(tasks.length, "node")} to run in ${plural(open.length, "run")} of ${plural(graphs.size, "graph")}${cutoffNote}:\n  ${runLine(file, partitions, options, ...flags)}`,
  );
  const hasNewCode = open.some(
    ({ run, nodes }) => run.isAsked && [...nodes.values()].some(({ cause }) => cause.isOfCode),
  );
  if (hasNewCode) noteAccept(file, partitions, options);
}
