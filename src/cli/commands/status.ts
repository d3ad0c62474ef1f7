import { hasLabels } from "../../core/graph/graph.js";
import { boundsOf, partitionKinds } from "../../core/partitions/partition.js";
import { partitionKeyOf, shownPartition, shownPartitionKey, withKey } from "../../core/partitions/partition-keys.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import type { GraphStatus, MissingRun, NodeStatus, RunSummary } from "../../core/statuses.js";
import { definitionOf } from "../../engine/sources/producers.js";
import type { AppContext } from "../../features/context.js";
import { findGraph } from "../../features/graphs/outline.js";
import { graphStatuses, withWarning } from "../../features/graphs/status.js";
import { resolveKeys } from "../../features/partition-keys/expand.js";
import { checkTimeName, keyedRuns, type ListedRun, resolveRunName } from "../../features/runs/find.js";
import { describeLastGood } from "../../features/runs/last-good.js";
import { listedSummaries, partitionSummaries } from "../../features/runs/run-lists.js";
import { statusOf } from "../../features/runs/status.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { UsageError, UserError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand, type FlagsOf, storeUsage } from "../command.js";
import { branchOption, keyOption, partition, partitionHelp, tagOption, wholeNumber } from "../options.js";
import { noteSchedule } from "../output/schedule-notes.js";
import { type Column, durationColumn, printReport, printTable, shortHash, styleOf } from "../output/table.js";
import { indent, oneLine, stripControls, terminal } from "../output/terminal.js";
import { commandLine, noteIfUnserved, withStore } from "../store.js";

const usage = () =>
  storeUsage()
    .addOption(branchOption())
    .argument("[graph]", "the graph's name")
    .argument("[partition]", partitionHelp, partition)
    .option("--from <partition>", "list the runs from this partition on", partition)
    .addOption(keyOption())
    .addOption(tagOption("show only the graphs or nodes with this tag"))
    .option("--owner <owner>", "show only the graphs or nodes with this owner")
    .option("--limit <n>", "how many of the latest runs to list", wholeNumber(1), 20);
type Flags = FlagsOf<typeof usage>;

type PartitionRow = RunSummary | MissingRun;

function stateLabel(row: PartitionRow): string {
  const detail =
    "partial" in row && [row.ended_as ?? (row.partial && "partial"), row.warned && "warned"].filter(Boolean).join(", ");
  return detail ? `${row.state} (${detail})` : row.state;
}

/** Returns the columns for graphs: those that swale prints, then any others that have a value in some row. */
function graphColumns(rows: readonly GraphStatus[]): Column<GraphStatus>[] {
  const scheduleColumns: Column<GraphStatus>[] = [
    { title: "MISSED", cell: (row) => row.missed, style: (row) => (row.missed ? styleOf("missed") : undefined) },
    { title: "NEXT TICK", cell: (row) => (row.paused ? "paused" : row.next_firing) },
  ];
  return [
    "graph",
    { title: "DEFINITION", cell: (row) => row.definition && shortHash(row.definition) },
    "active",
    "complete",
    "failed",
    "cancelled",
    {
      title: "LATEST",
      cell: ({ latest, warned_partition: warned }) =>
        latest && `${shownPartition(warned ?? latest.partition)} ${latest.state}${warned ? " (warned)" : ""}`,
      style: ({ latest, warned_partition }) => (warned_partition ? "yellow" : latest && styleOf(latest.state)),
    },
    ...(rows.some(({ expired }) => expired > 0) ? ["expired" as const] : []),
    ...(rows.some(({ missed }) => missed !== undefined) ? scheduleColumns : []),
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
        : row.reused
          ? "reused"
          : row.batch && `batch of ${row.batch.size}`;
  return detail ? `${row.state} (${detail})` : row.state;
}

const nodeColumns: Column<NodeStatus>[] = [
  "node",
  { title: "POOL", cell: ({ pool, pools }) => pools?.join(",") ?? pool },
  {
    title: "STATE",
    cell: nodeStateLabel,
    style: (row) => (isWarning(row) ? "yellow" : styleOf(row.state)),
  },
  "instance",
  { title: "MEMBERS", cell: ({ members }) => members && `${members.ended}/${members.total}` },
  { title: "RUN", cell: (row) => row.task_id },
  { title: "TERMINATED", cell: (row) => row.terminated_at },
  "attempts",
  durationColumn,
  { title: "WAITS FOR", cell: (row) => row.waits_for },
];

function refuseLabels({ tag, owner }: Flags): void {
  if (tag !== undefined || owner !== undefined)
    throw new UsageError("--tag and --owner pick graphs or nodes, and not runs; leave the graph out, or name one run");
}

async function showKeyed(app: AppContext, graph: string, runs: readonly ListedRun[], flags: Flags): Promise<void> {
  refuseLabels(flags);
  if (runs.length === 0)
    throw new UserError(
      `${(await findGraph(app, graph)).name} has no run for ${flags.key?.map(shownPartitionKey).join(" or ")} there`,
    );
  printReport(flags, runColumns, await listedSummaries(app, runs));
}

async function showRun(app: AppContext, graph: string, partition: string, flags: Flags): Promise<void> {
  const [key, ...others] = flags.key ?? [];
  const name = await resolveRunName(
    app,
    graph,
    others.length === 0 && !partitionKeyOf(partition) ? withKey(partition, key) : partition,
  );
  const ofTime =
    partitionKeyOf(name.partition) === undefined ? await keyedRuns(app, graph, { time: name.partition }) : [];
  const picked = ofTime.filter((run) => flags.key?.includes(partitionKeyOf(run.partition) ?? "") ?? true);
  if (ofTime.length > 0) return showKeyed(app, graph, picked, flags);
  const whole = await statusOf(app, name);
  const status = {
    ...whole,
    nodes: whole.nodes.filter(({ owner, tags = [] }) => hasLabels({ labels: { owner, tags } }, flags)),
  };
  if (flags.json) terminal.json(status);
  else {
    const state = terminal.paint(styleOf(status.state), stateLabel(status));
    terminal.print(
      `${runLabel(status)}: ${state}, requested ${status.requested_at}, definition ${shortHash(status.definition)}`,
    );
    const vars = Object.entries(status.vars ?? {}).map(([variable, value]) => `${variable}=${JSON.stringify(value)}`);
    if (vars.length > 0) terminal.print(oneLine(`vars: ${vars.join(" ")}`));
    if (status.item) terminal.print(oneLine(`item: ${status.item}`));
    if (status.state !== "expired") printTable(nodeColumns, status.nodes);
    for (const { node, state, error, skip_reason, last_good } of status.nodes) {
      if (skip_reason) terminal.print(`${terminal.paint("dim", `${node}:`)} skipped: ${oneLine(skip_reason)}`);
      if (error)
        terminal.print(`${terminal.paint("red", `${node}:`)} ${indent(stripControls(error), "    ").trimStart()}`);
      if (last_good && (state === "failed" || state === "cancelled"))
        terminal.print(`${terminal.paint("dim", `${node}:`)} last good result: ${describeLastGood(last_good)}`);
    }
  }
  const run = status.served === false && (await app.records.runs.get(storeKeys.run(name)))?.value;
  if (run) await noteIfUnserved(app, { ref: name, run }, flags);
}

/** Resolves `--from`. A year or a partition of any kind is accepted, since it only sets where the list starts. */
async function resolveFrom(app: AppContext, graph: string, typed: string): Promise<string> {
  const { partition } = await resolveRunName(app, graph, typed);
  const isTime =
    /^\d{4}$/.test(partition) || partitionKinds.some((kind) => boundsOf(partition, { kind, timezone: "UTC" }));
  const known = isTime ? undefined : await definitionOf(app.records, graph).catch(ignoreUnreadable);
  if (known) await checkTimeName(app, known, partition);
  return partition;
}

async function showGraph(app: AppContext, graph: string, flags: Flags): Promise<void> {
  const from = flags.from && (await resolveFrom(app, graph, flags.from));
  if (flags.key) {
    const runs = await keyedRuns(app, graph, { keys: flags.key, limit: flags.limit });
    return showKeyed(app, graph, runs.filter(({ partition }) => partition >= (from ?? "")).reverse(), flags);
  }
  refuseLabels(flags);
  const rows = await partitionSummaries(app, graph, from, flags.limit);
  printReport(flags, runColumns, rows);
  if (flags.json) return;
  const missed = rows.filter(({ state }) => state === "missed").map(({ partition }) => partition);
  const [first, last] = [missed[0], missed.at(-1)];
  if (first && last) {
    const command = commandLine(
      flags,
      ...(first === "none" ? ["start", graph, first] : ["backfill", graph, "--from", first, "--to", last]),
    );
    terminal.note(
      `of these, the schedule missed ${plural(missed.length, "partition")}; to run the missed partitions:\n  ${command}`,
    );
  }
  await noteSchedule(app, graph, flags);
}

export default defineCommand({
  examples: ["sales 2026-09-15"],
  usage,
  run: (graph, partition, typed) =>
    withStore(typed, async (app) => {
      const key = graph && typed.key && (await resolveKeys(app, await findGraph(app, graph), typed.key));
      const flags = key ? { ...typed, key } : typed;
      if (graph === undefined) {
        const rows = await mapConcurrently(await graphStatuses(app, flags), (status) => withWarning(app, status));
        printReport(flags, graphColumns(rows), rows);
      } else if (partition === undefined) await showGraph(app, graph, flags);
      else await showRun(app, graph, partition, flags);
    }),
});
