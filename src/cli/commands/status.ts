import type { Control } from "../../control/control.js";
import { findRun, nameRun } from "../../control/find.js";
import { graphStatuses, runStatus, runSummaries } from "../../control/status.js";
import { runLabel } from "../../model/keys.js";
import type { GraphStatus, NodeStatus, RunSummary } from "../../model/statuses.js";
import { runStates } from "../../model/statuses.js";
import { type Exit, noteIfUnserved, type StoreOptions, withStore } from "../session.js";
import { type Column, durationColumn, printReport, printTable, shortHash, styleOf } from "../table.js";
import { harmless, indent, terminal } from "../terminal.js";

interface Options extends StoreOptions {
  readonly from?: string;
  readonly limit: number;
}

const stateLabel = ({ state, partial }: RunSummary): string => (partial ? `${state} (partial)` : state);

const graphColumns: Column<GraphStatus>[] = [
  { title: "GRAPH", cell: (row) => row.graph },
  { title: "DEFINITION", cell: (row) => row.definition && shortHash(row.definition) },
  ...runStates.map((state) => ({ title: state.toUpperCase(), cell: (row: GraphStatus) => row[state] })),
  {
    title: "LATEST",
    cell: ({ latest }) => latest && `${latest.partition} ${latest.state}`,
    style: ({ latest }) => latest && styleOf(latest.state),
  },
];

const runColumns: Column<RunSummary>[] = [
  { title: "PARTITION", cell: (row) => row.partition },
  { title: "STATE", cell: stateLabel, style: (row) => styleOf(row.state) },
  { title: "REQUESTED", cell: (row) => row.requested_at },
  { title: "DEFINITION", cell: (row) => shortHash(row.definition) },
];

const nodeColumns: Column<NodeStatus>[] = [
  { title: "NODE", cell: (row) => row.node },
  { title: "POOL", cell: (row) => row.pool },
  { title: "STATE", cell: (row) => row.state, style: (row) => styleOf(row.state) },
  { title: "INSTANCE", cell: (row) => row.instance },
  { title: "MEMBERS", cell: ({ members }) => members && `${members.ended}/${members.total}` },
  { title: "RUN", cell: (row) => row.task_id },
  { title: "TERMINATED", cell: (row) => row.terminated_at },
  { title: "ATTEMPTS", cell: (row) => row.attempts },
  durationColumn,
  { title: "WAITS FOR", cell: (row) => row.waits_for },
];

async function showRun(control: Control, graph: string, partition: string, options: Options): Promise<void> {
  const view = await findRun(control, graph, partition);
  const status = await runStatus(control, view);
  if (options.json) terminal.json(status);
  else {
    const state = terminal.paint(styleOf(status.state), stateLabel(status));
    terminal.print(
      `${runLabel(status)}: ${state}, requested ${status.requested_at}, definition ${shortHash(status.definition)}`,
    );
    printTable(nodeColumns, status.nodes);
    for (const { node, error } of status.nodes) {
      if (error) terminal.print(`${terminal.paint("red", `${node}:`)} ${indent(harmless(error), "    ").trimStart()}`);
    }
  }
  await noteIfUnserved(control, view, options);
}

export function statusCommand(
  graph: string | undefined,
  partition: string | undefined,
  options: Options,
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    if (graph === undefined) printReport(options, graphColumns, await graphStatuses(control));
    else if (partition !== undefined) await showRun(control, graph, partition, options);
    else {
      const from = options.from && (await nameRun(control, graph, options.from)).partition;
      printReport(options, runColumns, await runSummaries(control, graph, from, options.limit));
    }
    return 0;
  });
}
