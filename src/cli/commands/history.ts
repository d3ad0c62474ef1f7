// `history` and `output`.

import { nodeNamed } from "../../core/graph/graph.js";
import { type HistoryEntry, historyOf, outputOf } from "../../features/runs/history.js";
import { type Column, durationColumn, printReport, shortHash, styleOf } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { type ExitCode, type StoreOptions, withRun } from "../store.js";

const columns: Column<HistoryEntry>[] = [
  { title: "NODE", cell: (row) => row.node },
  { title: "RERUN", cell: (row) => row.rerun },
  {
    title: "STATUS",
    cell: (row) => {
      const how = (["marked", "reused", "skipped"] as const).find((flag) => row[flag]);
      return how ? `${row.status} (${how})` : row.status;
    },
    style: (row) => styleOf(row.status),
  },
  { title: "TERMINATED", cell: (row) => row.terminated_at },
  durationColumn,
  { title: "ATTEMPTS", cell: (row) => row.attempts },
  { title: "DEFINITION", cell: (row) => shortHash(row.definition) },
  { title: "ASKED BY", cell: (row) => row.asked_by && `${row.asked_by} (${row.asked_for})` },
];

const acceptedColumn: Column<HistoryEntry> = {
  title: "ACCEPTED BY",
  cell: ({ accepted }) => accepted?.map(({ by, at }) => `${by} at ${at}`).join(", "),
};

export function historyCommand(
  graph: string,
  partition: string,
  node: string | undefined,
  options: StoreOptions,
): Promise<ExitCode> {
  return withRun(graph, partition, options, async (app, view) => {
    const rows = await historyOf(app, view, node);
    printReport(options, rows.some(({ accepted }) => accepted) ? [...columns, acceptedColumn] : columns, rows);
  });
}

export function outputCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { rerun?: number },
): Promise<ExitCode> {
  return withRun(graph, partition, options, async (app, view) => {
    const { output, isSuperseded } = await outputOf(app, view, nodeNamed(view.graph, node), options.rerun);
    if (isSuperseded) terminal.note(`${node} is to be made again; this is its earlier output`);
    terminal.jsonText(output);
  });
}
