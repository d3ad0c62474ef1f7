import { cancelBackfill } from "../../control/backfill-cancel.js";
import { listBackfills } from "../../control/backfill-status.js";
import { type BackfillPlan, type BackfillRequest, planBackfill, requestBackfill } from "../../control/backfills.js";
import type { Control } from "../../control/control.js";
import { publishedDefinition } from "../../control/published.js";
import { windUpUnserved } from "../../engine/wind-up.js";
import { UsageError } from "../../model/errors.js";
import { shownPartition } from "../../model/keyed.js";
import type { BackfillStatus } from "../../model/statuses.js";
import { plural, printedWord, shorten } from "../../model/text.js";
import { workingDaemon } from "../../records/holders.js";
import { type ChoiceFlags, chosen } from "../choice.js";
import { commandLine, type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport, styleOf } from "../table.js";
import { terminal } from "../terminal.js";
import { waitForBackfill } from "./progress.js";

interface Options extends StoreOptions, Pick<BackfillRequest, "stale" | "failed" | "all" | "rerun">, ChoiceFlags {
  readonly from?: string;
  readonly to?: string;
  readonly maxActive?: number;
  readonly newestFirst?: boolean;
  readonly dryRun?: boolean;
  readonly wait?: boolean;
}

/** Formats a backfill's settings as the flags that requested it. */
function askedFor({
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
  { title: "WITH", cell: (row) => askedFor(row) || undefined },
];

const planColumns: Column<BackfillPlan["work"][number]>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  { title: "ACTION", cell: (row) => row.action },
];

async function list(control: Control, options: Options): Promise<Exit> {
  const backfills = await listBackfills(control);
  printReport(options, listColumns, backfills);
  for (const { backfill, error } of options.json ? [] : backfills)
    if (error) terminal.note(`${backfill} stopped short: ${error}`);
  return 0;
}

async function cancel(control: Control, id: string, options: Options): Promise<Exit> {
  const runs = await cancelBackfill(control, id);
  await windUpUnserved(control, runs);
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

async function create(control: Control, request: BackfillRequest, options: Options): Promise<Exit> {
  const choice = chosen((await publishedDefinition(control, request.graph)).graph, options);
  const plan = await planBackfill(control, { ...request, ...choice, keys: options.key });
  if (plan.warning) terminal.warn(plan.warning);
  const { graph, from, to } = plan.request;
  const total = plan.work.length;
  if (options.dryRun) printReport(options, planColumns, plan.work);
  const { id, wasUnderWay } = options.dryRun ? {} : await requestBackfill(control, plan);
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
  if (!(await workingDaemon(control.records, control.world))) {
    terminal.note(
      `no daemon is at work on this store; the backfill waits for one:\n  ${commandLine(options, "daemon")}`,
    );
  }
  return options.wait ? waitForBackfill(control, id, options) : 0;
}

/** Creates, lists or cancels backfills. With a range, the first word is a graph, even one named `list` or `cancel`. */
export function backfillCommand(first: string, id: string | undefined, options: Options): Promise<Exit> {
  const { from, to, stale, failed, all, rerun, maxActive: max_active, newestFirst: newest_first } = options;
  const open = (use: (control: Control) => Promise<Exit>): Promise<Exit> => withStore(options, false, use);
  if (from !== undefined && to !== undefined && id === undefined) {
    return open((control) =>
      create(control, { graph: first, from, to, stale, failed, all, rerun, max_active, newest_first }, options),
    );
  }
  const isPlain = (from ?? to) === undefined && !options.dryRun;
  if (isPlain && first === "list" && id === undefined) return open((control) => list(control, options));
  if (isPlain && first === "cancel" && id !== undefined) return open((control) => cancel(control, id, options));
  throw new UsageError(
    "write backfill GRAPH --from P --to P (--to may be latest), backfill list, or backfill cancel ID",
  );
}
