import type { Control } from "../../control/control.js";
import { keyedRuns, type ListedRun, nameRun } from "../../control/find.js";
import { graphStatuses } from "../../control/graph-status.js";
import { withWarning } from "../../control/graph-warning.js";
import { keysMeant } from "../../control/keyed.js";
import { findGraph } from "../../control/outline.js";
import { listedSummaries, partitionSummaries } from "../../control/run-lists.js";
import { statusOf } from "../../control/status.js";
import { checkTimeName } from "../../control/time-names.js";
import { inBatches } from "../../model/batched-reads.js";
import { UsageError, UserError } from "../../model/errors.js";
import { hasLabels, type LabelFilter } from "../../model/graph.js";
import { keyOf, shownBy, shownPartition, withKey } from "../../model/keyed.js";
import { keys, runLabel } from "../../model/keys.js";
import { boundsOf, partitionKinds } from "../../model/partition.js";
import type { GraphStatus, MissingRun, NodeStatus, RunSummary } from "../../model/statuses.js";
import { plural } from "../../model/text.js";
import { unlessUnreadable } from "../../records/definitions.js";
import { definitionOf } from "../../records/producers.js";
import { noteSchedule } from "../schedule-notes.js";
import { commandLine, type Exit, noteIfUnserved, type StoreOptions, withStore } from "../session.js";
import { type Column, durationColumn, printReport, printTable, shortHash, styleOf } from "../table.js";
import { harmless, indent, oneLine, terminal } from "../terminal.js";

interface Options extends StoreOptions, LabelFilter {
  readonly key?: readonly string[];
  readonly from?: string;
  readonly limit: number;
}

type PartitionRow = RunSummary | MissingRun;

function stateLabel(row: PartitionRow): string {
  const detail =
    "partial" in row && [row.ended_as ?? (row.partial && "partial"), row.warned && "warned"].filter(Boolean).join(", ");
  return detail ? `${row.state} (${detail})` : row.state;
}

const countColumn = (state: "active" | "complete" | "failed" | "cancelled" | "expired"): Column<GraphStatus> => ({
  title: state.toUpperCase(),
  cell: (row) => row[state],
});

/** Returns the columns for graphs: those that swale prints, then any others that have a value in some row. */
function graphColumns(rows: readonly GraphStatus[]): Column<GraphStatus>[] {
  const ofSchedules: Column<GraphStatus>[] = [
    { title: "MISSED", cell: (row) => row.missed, style: (row) => (row.missed ? styleOf("missed") : undefined) },
    { title: "NEXT FIRING", cell: (row) => (row.paused ? "paused" : row.next_firing) },
  ];
  return [
    { title: "GRAPH", cell: (row) => row.graph },
    { title: "DEFINITION", cell: (row) => row.definition && shortHash(row.definition) },
    ...(["active", "complete", "failed", "cancelled"] as const).map(countColumn),
    {
      title: "LATEST",
      cell: ({ latest, warned_partition: warned }) =>
        latest && `${shownPartition(warned ?? latest.partition)} ${latest.state}${warned ? " (warned)" : ""}`,
      style: ({ latest, warned_partition }) => (warned_partition ? "yellow" : latest && styleOf(latest.state)),
    },
    ...(rows.some(({ expired }) => expired > 0) ? [countColumn("expired")] : []),
    ...(rows.some(({ missed }) => missed !== undefined) ? ofSchedules : []),
  ];
}

const runColumns: Column<PartitionRow>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  {
    title: "STATE",
    cell: stateLabel,
    style: (row) => (row.state === "complete" && row.warned ? "yellow" : styleOf(row.state)),
  },
  { title: "REQUESTED", cell: (row) => ("requested_at" in row ? row.requested_at : undefined) },
  { title: "DEFINITION", cell: (row) => ("definition" in row ? shortHash(row.definition) : undefined) },
];

const isWarning = ({ state, severity }: NodeStatus): boolean => state === "failed" && severity === "warn";

function nodeStateLabel(row: NodeStatus): string {
  const detail = isWarning(row)
    ? "warn"
    : row.marked
      ? "marked"
      : row.once && row.state === "succeeded"
        ? "once"
        : row.reused && "reused";
  return detail ? `${row.state} (${detail})` : row.state;
}

const nodeColumns: Column<NodeStatus>[] = [
  { title: "NODE", cell: (row) => row.node },
  { title: "POOL", cell: (row) => row.pool },
  {
    title: "STATE",
    cell: nodeStateLabel,
    style: (row) => (isWarning(row) ? "yellow" : styleOf(row.state)),
  },
  { title: "INSTANCE", cell: (row) => row.instance },
  { title: "MEMBERS", cell: ({ members }) => members && `${members.ended}/${members.total}` },
  { title: "RUN", cell: (row) => row.task_id },
  { title: "TERMINATED", cell: (row) => row.terminated_at },
  { title: "ATTEMPTS", cell: (row) => row.attempts },
  durationColumn,
  { title: "WAITS FOR", cell: (row) => row.waits_for },
];

function refuseLabels({ tag, owner }: Options): void {
  if (tag !== undefined || owner !== undefined)
    throw new UsageError("--tag and --owner pick graphs or nodes, and not runs; leave the graph out, or name one run");
}

async function showKeyed(control: Control, graph: string, runs: readonly ListedRun[], options: Options): Promise<void> {
  refuseLabels(options);
  if (runs.length === 0)
    throw new UserError(
      `${(await findGraph(control, graph)).name} has no run for ${options.key?.map(shownBy).join(" or ")} there`,
    );
  printReport(options, runColumns, await listedSummaries(control, runs));
}

async function showRun(control: Control, graph: string, partition: string, options: Options): Promise<void> {
  const [key, ...others] = options.key ?? [];
  const name = await nameRun(
    control,
    graph,
    others.length === 0 && !keyOf(partition) ? withKey(partition, key) : partition,
  );
  const ofTime = keyOf(name.partition) === undefined ? await keyedRuns(control, graph, { time: name.partition }) : [];
  const picked = ofTime.filter((run) => options.key?.includes(keyOf(run.partition) ?? "") ?? true);
  if (ofTime.length > 0) return showKeyed(control, graph, picked, options);
  const whole = await statusOf(control, name);
  const status = {
    ...whole,
    nodes: whole.nodes.filter(({ owner, tags = [] }) => hasLabels({ labels: { owner, tags } }, options)),
  };
  if (options.json) terminal.json(status);
  else {
    const state = terminal.paint(styleOf(status.state), stateLabel(status));
    terminal.print(
      `${runLabel(status)}: ${state}, requested ${status.requested_at}, definition ${shortHash(status.definition)}`,
    );
    const vars = Object.entries(status.vars ?? {}).map(([variable, value]) => `${variable}=${JSON.stringify(value)}`);
    if (vars.length > 0) terminal.print(oneLine(`vars: ${vars.join(" ")}`));
    if (status.state !== "expired") printTable(nodeColumns, status.nodes);
    for (const { node, error, skip_reason } of status.nodes) {
      if (skip_reason) terminal.print(`${terminal.paint("dim", `${node}:`)} skipped: ${oneLine(skip_reason)}`);
      if (error) terminal.print(`${terminal.paint("red", `${node}:`)} ${indent(harmless(error), "    ").trimStart()}`);
    }
  }
  const run = status.served === false && (await control.records.runs.get(keys.run(name)))?.value;
  if (run) await noteIfUnserved(control, { ref: name, run }, options);
}

/** Resolves `--from`. A year or a partition of any kind is accepted, since it only sets where the list starts. */
async function firstShown(control: Control, graph: string, typed: string): Promise<string> {
  const { partition } = await nameRun(control, graph, typed);
  const isTime =
    /^\d{4}$/.test(partition) || partitionKinds.some((kind) => boundsOf(partition, { kind, timezone: "UTC" }));
  const known = isTime ? undefined : await definitionOf(control.records, graph).catch(unlessUnreadable);
  if (known) await checkTimeName(control, known, partition);
  return partition;
}

async function showGraph(control: Control, graph: string, options: Options): Promise<void> {
  const from = options.from && (await firstShown(control, graph, options.from));
  if (options.key) {
    const runs = await keyedRuns(control, graph, { keys: options.key, limit: options.limit });
    return showKeyed(control, graph, runs.filter(({ partition }) => partition >= (from ?? "")).reverse(), options);
  }
  refuseLabels(options);
  const rows = await partitionSummaries(control, graph, from, options.limit);
  printReport(options, runColumns, rows);
  if (options.json) return;
  const missed = rows.filter(({ state }) => state === "missed").map(({ partition }) => partition);
  const [first, last] = [missed[0], missed.at(-1)];
  if (first && last) {
    const command = commandLine(
      options,
      ...(first === "none" ? ["start", graph, first] : ["backfill", graph, "--from", first, "--to", last]),
    );
    terminal.note(
      `of these, the schedule missed ${plural(missed.length, "partition")}; to make up for it:\n  ${command}`,
    );
  }
  await noteSchedule(control, graph, options);
}

export function statusCommand(graph: string | undefined, partition: string | undefined, typed: Options): Promise<Exit> {
  return withStore(typed, false, async (control) => {
    const key = graph && typed.key && (await keysMeant(control, await findGraph(control, graph), typed.key));
    const options = key ? { ...typed, key } : typed;
    if (graph === undefined) {
      const rows = await inBatches(await graphStatuses(control, options), (status) => withWarning(control, status));
      printReport(options, graphColumns(rows), rows);
    } else if (partition === undefined) await showGraph(control, graph, options);
    else await showRun(control, graph, partition, options);
    return 0;
  });
}
