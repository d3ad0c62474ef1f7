import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { BackfillStatus } from "../../core/statuses.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { cancelBackfill } from "../../features/backfills/cancel.js";
import {
  type BackfillPlan,
  type BackfillRequest,
  planBackfill,
  requestBackfill,
} from "../../features/backfills/request.js";
import { listBackfills } from "../../features/backfills/status.js";
import type { AppContext } from "../../features/context.js";
import { publishedDefinition } from "../../features/publishing/published.js";
import { finalizeUnserved } from "../../features/runs/finalize.js";
import { UsageError } from "../../util/errors.js";
import { plural, printedWord, shorten } from "../../util/text.js";
import { waitForBackfill } from "../output/backfill-progress.js";
import { type Column, printReport, styleOf } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { type ChoiceFlags, resolveChoice } from "../selection.js";
import { commandLine, type ExitCode, type StoreOptions, withStore } from "../store.js";

interface Options extends StoreOptions, Pick<BackfillRequest, "stale" | "failed" | "all" | "rerun">, ChoiceFlags {
  readonly from?: string;
  readonly to?: string;
  readonly maxActive?: number;
  readonly newestFirst?: boolean;
  readonly dryRun?: boolean;
  readonly wait?: boolean;
}

/** Formats a backfill's settings as the flags that requested it. */
function requestFlags({
  stale,
  retry_failed: failed,
  all,
  only = [],
  rerun = [],
  keys = [],
  key_count = 0,
  vars = {},
}: BackfillStatus): string {
  const each = (flag: string, values: readonly string[]): string[] =>
    values.map((value) => `${flag} ${printedWord(shorten(value, 40))}`);
  const shownKeys = keys.slice(0, 3);
  return [
    ...Object.entries({ stale, failed, all }).flatMap(([flag, isGiven]) => (isGiven ? `--${flag}` : [])),
    ...each("--only", only),
    ...each("--rerun", rerun),
    ...each("--key", shownKeys),
    ...(key_count > shownKeys.length ? [`(${plural(key_count, "key")})`] : []),
    ...each(
      "--var",
      Object.entries(vars).map(
        ([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`,
      ),
    ),
  ].join(" ");
}

const listColumns: Column<BackfillStatus>[] = [
  { title: "BACKFILL", cell: (row) => row.backfill },
  { title: "GRAPH", cell: (row) => row.graph },
  { title: "FROM", cell: (row) => row.from },
  { title: "TO", cell: (row) => row.to },
  { title: "STATE", cell: (row) => row.state, style: (row) => styleOf(row.state) },
  ...(["total", "active", "complete", "failed", "cancelled"] as const).map((count) => ({
    title: count.toUpperCase(),
    cell: (row: BackfillStatus) => row[count],
  })),
  { title: "REQUESTED", cell: (row) => row.requested_at },
  { title: "BY", cell: (row) => row.by },
  { title: "WITH", cell: (row) => requestFlags(row) || undefined },
];

const planColumns: Column<BackfillPlan["work"][number]>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  { title: "ACTION", cell: (row) => row.action },
];

async function list(app: AppContext, options: Options): Promise<ExitCode> {
  const backfills = await listBackfills(app);
  printReport(options, listColumns, backfills);
  for (const { backfill, error } of options.json ? [] : backfills)
    if (error) terminal.note(`${backfill} stopped short: ${error}`);
  return 0;
}

async function cancel(app: AppContext, id: string, options: Options): Promise<ExitCode> {
  const runs = await cancelBackfill(app, id);
  await finalizeUnserved(app, runs);
  if (options.json) terminal.json({ backfill: id, state: "cancelled", runs: runs.length });
  else terminal.print(`backfill ${id}: cancelled, with ${plural(runs.length, "active run")}`);
  return 0;
}

/** Prints a note about the partitions of the range that the backfill skips. */
function noteLeftOut({ request, left, leftFailed, latest }: BackfillPlan): void {
  if (latest === request.to)
    terminal.note(`the range ends at ${latest}, the latest partition that has ended; the schedule makes the rest`);
  else if (latest) terminal.warn(`the partitions after ${latest} have not ended yet`);
  if (left === 0) return;
  if (request.stale) {
    terminal.note(`it leaves out ${plural(left, "partition")} with nothing stale`);
    return;
  }
  const again =
    leftFailed > 0
      ? `--failed takes up the ${leftFailed} that failed, and --all`
      : "--stale remakes what has changed, and --all";
  terminal.note(`it leaves out ${plural(left, "partition")} with a run; ${again} makes every one again`);
}

async function create(app: AppContext, request: BackfillRequest, options: Options): Promise<ExitCode> {
  const choice = resolveChoice((await publishedDefinition(app, request.graph)).graph, options);
  const plan = await planBackfill(app, { ...request, ...choice, keys: options.key });
  if (plan.warning) terminal.warn(plan.warning);
  const { graph, from, to } = plan.request;
  const total = plan.work.length;
  if (options.dryRun) printReport(options, planColumns, plan.work);
  const { id, wasUnderWay } = options.dryRun ? {} : await requestBackfill(app, plan);
  const summary = `${plural(total, "run")} of ${graph}, from ${from} to ${to}${plan.keys === undefined ? "" : `, over ${plural(plan.keys, "key")}`}`;
  for (const { vars, total, partitions } of options.dryRun && plan.work.length > 0 ? plan.vars : [])
    terminal.note(
      `${plural(total, "run")}, from ${shownPartition(partitions[0] ?? "")}, would have ${shorten(JSON.stringify(vars), 200)}`,
    );
  if (options.dryRun) terminal.note(`it would make ${summary}`);
  else if (options.json)
    terminal.json({ backfill: id, graph, from, to, state: id ? "active" : "complete", total, key_count: plan.keys });
  else terminal.print(id ? `backfill ${id}: ${summary}` : `${graph}: nothing to make from ${from} to ${to}`);
  if (wasUnderWay) terminal.note("that backfill was under way already");
  else noteLeftOut(plan);
  if (request.newest_first && !plan.request.newest_first)
    terminal.note(`${graph} reads its own past, so it goes oldest first`);
  if (id === undefined) return 0;
  if (!(await workingDaemon(app.records, app.platform))) {
    terminal.note(
      `no daemon is at work on this store; the backfill waits for one:\n  ${commandLine(options, "daemon")}`,
    );
  }
  return options.wait ? waitForBackfill(app, id, options) : 0;
}

/** Creates, lists or cancels backfills. With a range, the first word is a graph, even one named `list` or `cancel`. */
export function backfillCommand(first: string, id: string | undefined, options: Options): Promise<ExitCode> {
  const { from, to, stale, failed, all, rerun, maxActive: max_active, newestFirst: newest_first } = options;
  const open = (use: (app: AppContext) => Promise<ExitCode>): Promise<ExitCode> => withStore(options, false, use);
  if (from !== undefined && to !== undefined && id === undefined) {
    return open((app) =>
      create(app, { graph: first, from, to, stale, failed, all, rerun, max_active, newest_first }, options),
    );
  }
  const isPlain = (from ?? to) === undefined && !options.dryRun;
  if (isPlain && first === "list" && id === undefined) return open((app) => list(app, options));
  if (isPlain && first === "cancel" && id !== undefined) return open((app) => cancel(app, id, options));
  throw new UsageError(
    "write backfill GRAPH --from P --to P (--to may be latest), backfill list, or backfill cancel ID",
  );
}
