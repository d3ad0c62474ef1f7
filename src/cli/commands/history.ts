// `history` and `output`.
import { type HistoryEntry, historyOf, outputOf } from "../../control/history.js";
import { nodeNamed } from "../../model/graph.js";
import { type Exit, type StoreOptions, withRun } from "../session.js";
import { type Column, durationColumn, printReport, shortHash, styleOf } from "../table.js";
import { terminal } from "../terminal.js";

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
): Promise<Exit> {
  return withRun(graph, partition, options, async (control, view) => {
    const rows = await historyOf(control, view, node);
    printReport(options, rows.some(({ accepted }) => accepted) ? [...columns, acceptedColumn] : columns, rows);
  });
}

export function outputCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { rerun?: number },
): Promise<Exit> {
  return withRun(graph, partition, options, async (control, view) => {
    const { output, isSuperseded } = await outputOf(control, view, nodeNamed(view.graph, node), options.rerun);
    if (isSuperseded) terminal.note(`${node} is to be made again; this is its earlier output`);
    terminal.jsonText(output);
  });
}
