// Shows `run` on a terminal: finished nodes scroll by, above a progress bar and each running task's last log line.

import type { Node } from "../../core/graph/graph.js";
import { nodeNameOf } from "../../core/graph/graph.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { NodeRecord, TaskState } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { isWarning } from "../../core/runs/check-warnings.js";
import { firstFailedMember } from "../../core/runs/failed-member.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { NodeState } from "../../core/statuses.js";
import type { AppContext } from "../../features/context.js";
import { lastLogLines } from "../../features/logs/logs.js";
import { durationOf } from "../../features/runs/status.js";
import type { PreparedRun } from "../../features/runs/submit.js";
import { plural, shorten } from "../../util/text.js";
import { formatDuration } from "../../util/time/duration.js";
import { errorWithLog } from "../output/error-log.js";
import { progressBar, styleOf } from "../output/table.js";
import { oneLine, terminal } from "../output/terminal.js";
import { commandLine, type StoreOptions } from "../store.js";
import type { Reporter } from "./reporter.js";

const frameMs = 100;

const tasksShown = 8;
/** The size of the largest graph whose every result is printed. A larger one prints only failures. */
const nodesListed = 50;
const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

const columns = (): number => process.stdout.columns || 80;

interface Activity {
  readonly view: RunView;
  readonly node: Node;
  readonly member: number | undefined;
  readonly taskState: TaskState;
}

/** Lists the running tasks and then the waiting ones, and counts finished nodes. A mapped node counts fractionally. */
function collectActivity(views: Iterable<RunView>): { activities: Activity[]; done: number } {
  const running: Activity[] = [];
  const waiting: Activity[] = [];
  let done = 0;
  for (const view of views) {
    const note = (node: Node, member: number | undefined, taskState: TaskState | undefined): void => {
      // A batch is shown once, with the partition that has its log.
      if (taskState?.state === "running" && (taskState.batch?.first ?? view.ref.partition) === view.ref.partition)
        running.push({ view, node, member, taskState });
      else if (taskState?.state === "waiting") waiting.push({ view, node, member, taskState });
    };
    done += view.graph.nodes.length - view.totals.ready - view.totals.waiting;
    for (const node of view.graph.nodes) {
      const taskState = view.openTaskStateOf(node);
      note(node, undefined, taskState);
      if (!taskState?.mapping) continue;
      done += view.membersOf(node).countDone(taskState) / (taskState.mapping.members + 1);
      for (const { member, value } of view.membersOf(node).open())
        if (value.rerun === taskState.rerun) note(node, member, value);
    }
  }
  return { activities: [...running, ...waiting], done };
}

const logLines = 10;
const failuresShown = 5;

const marks = {
  succeeded: "✓",
  complete: "✓",
  failed: "✗",
  cancelled: "■",
  active: "…",
  expired: "·",
  skipped: "–",
} as const;

function describeTotals(view: RunView): string {
  const warned = view.graph.nodes.filter((node) => view.stateOf(node) === "failed" && !view.hasFailed(node)).length;
  const totals = { ...view.totals, failed: view.totals.failed - warned };
  const labels: [NodeState, string][] = [
    ["succeeded", "succeeded"],
    ["failed", "failed"],
    ["cancelled", "cancelled"],
    ["blocked", "blocked"],
    ["skipped", "skipped"],
    ["omitted", "left out"],
  ];
  const counts = [
    ...labels.map(([state, label]) => [totals[state], label] as const),
    [warned, "warned"] as const,
    [totals.ready + totals.waiting, "not started"] as const,
  ];
  return counts.flatMap(([count, label]) => (count > 0 ? `${count} ${label}` : [])).join(", ");
}

function summaryLine(view: RunView, took: string): string {
  const { state, only } = view.run;
  const headline = `${marks[state]} ${runLabel(view.ref)} ${state}${only ? " (partial)" : ""}`;
  return `${terminal.paint(styleOf(state), headline)}${took}: ${describeTotals(view)}`;
}

async function describeFailures(app: AppContext, view: RunView, options: StoreOptions): Promise<string[]> {
  const { paint } = terminal;
  const failed = view.graph.nodes.filter((node) => view.stateOf(node) === "failed");
  const lines: string[] = [];
  for (const node of failed.slice(0, failuresShown)) {
    const member = firstFailedMember(view, node);
    const log = await lastLogLines(app, view, node, member, logLines);
    const details = errorWithLog(view.currentRecordOf(node)?.error ?? "", log);
    // Do not repeat the log's last line in the headline, since it is shown right below.
    const repeated = `: ${log.at(-1)?.trim()}`;
    const headline = details.headline.endsWith(repeated)
      ? details.headline.slice(0, -repeated.length)
      : details.headline;
    const title = view.hasFailed(node)
      ? paint("red", `${marks.failed} ${node.name}`)
      : paint("yellow", `! ${node.name}`);
    lines.push("", `${title}: ${headline}`, ...details.lines.map((line) => `  ${line}`));
    if (log.length === 0) continue;
    const flags = member === undefined ? [] : ["--member", String(member)];
    const command = commandLine(options, "logs", view.ref.graph, view.ref.partition, node.name, ...flags);
    lines.push(paint("dim", `  whole log: ${oneLine(command)}`));
  }
  if (failed.length > failuresShown) {
    const command = commandLine(options, "status", view.ref.graph, view.ref.partition);
    lines.push("", `and ${plural(failed.length - failuresShown, "more failure")}: ${oneLine(command)}`);
  }
  return failed.length > 0 ? [...lines, ""] : [];
}

export class LiveReporter implements Reporter {
  private readonly views = new Map<string, RunView>();
  private readonly startedAtMs = Date.now();
  private readonly hadSettled = new Set<string>();
  private timer: NodeJS.Timeout | undefined;
  private settledRuns = 0;
  private drawnLines = 0;
  private frames = 0;

  constructor(
    private readonly app: AppContext,
    private readonly options: StoreOptions,
    private readonly runs: number,
    /** True if the runs are of several graphs. */
    private readonly namesGraphs = false,
  ) {
    terminal.live = this;
    this.drawAfter(frameMs);
  }

  began(view: RunView, { did, run, raised }: PreparedRun): void {
    this.moved(view);
    if (did === "nothing" && run.state !== "active") this.hadSettled.add(runLabel(view.ref));
    else if (this.runs === 1) {
      const { succeeded } = view.totals;
      const rerunNote = raised > 0 ? `, ${raised} to rerun` : "";
      const how = did === "started" ? "" : `, ${succeeded} done before${rerunNote}`;
      terminal.print(`${terminal.paint("bold", runLabel(view.ref))}: ${plural(view.graph.nodes.length, "node")}${how}`);
    }
  }

  moved(view: RunView): void {
    this.views.set(runLabel(view.ref), view);
  }

  recorded(view: RunView, record: NodeRecord, isNew: boolean): void {
    const { nodes } = view.graph;
    if (!isNew || this.runs > 1 || (nodes.length > nodesListed && record.status !== "failed")) return;
    const width = nodes.slice(0, nodesListed).reduce((widest, node) => Math.max(widest, node.name.length), 0);
    const duration = durationOf(record);
    const warns = isWarning(view.graph.byId.get(record.node), record);
    const facts = [
      record.status === "cancelled" && "cancelled",
      record.reused && "unchanged, so not run",
      record.skipped && ["skipped", record.skip_reason && oneLine(record.skip_reason)].filter(Boolean).join(": "),
      warns && "a warning",
      duration !== undefined && formatDuration(duration),
      record.members !== undefined && plural(record.members, "member"),
      record.attempts > 1 && `${record.attempts} attempts`,
    ];
    const state = record.skipped ? "skipped" : record.status;
    const mark = warns ? terminal.paint("yellow", "!") : terminal.paint(styleOf(state), marks[state]);
    terminal.print(
      `  ${mark} ${nodeNameOf(view.graph, record.node).padEnd(width)}  ${terminal.paint("dim", facts.filter(Boolean).join(", "))}`,
    );
  }

  async settled(view: RunView): Promise<void> {
    this.views.delete(runLabel(view.ref));
    this.settledRuns++;
    const isTimed = this.runs === 1 && !this.hadSettled.has(runLabel(view.ref));
    const took = isTimed ? ` in ${formatDuration(Date.now() - this.startedAtMs)}` : "";
    const failures = await describeFailures(this.app, view, this.options);
    terminal.print([...failures, summaryLine(view, took)].join("\n"));
  }

  close(): void {
    clearTimeout(this.timer);
    this.erase();
    terminal.live = undefined;
  }

  erase(): void {
    if (this.drawnLines > 0) process.stdout.write(this.eraser());
  }

  private eraser(): string {
    const lines = this.drawnLines;
    this.drawnLines = 0;
    return lines > 0 ? `\r\x1b[${lines}A\x1b[J` : "";
  }

  private drawAfter(ms: number): void {
    this.timer = setTimeout(async () => {
      const began = performance.now();
      // The engine reports store errors, so a frame that fails can be skipped.
      const lines = await this.frame().catch(() => []);
      if (terminal.live !== this) return;
      terminal.flush();
      // With wrapping off, each line takes exactly one row whatever the terminal's width.
      process.stdout.write(`${this.eraser()}\x1b[?7l${lines.map((line) => `${line}\n`).join("")}\x1b[?7h`);
      this.drawnLines = lines.length;
      // Draw a huge graph less often, so that drawing never slows the run much.
      this.drawAfter(Math.max(frameMs, 20 * (performance.now() - began)));
    }, ms);
  }

  private async frame(): Promise<string[]> {
    const views = [...this.views.values()];
    if (views.length === 0) return [];
    const total = views.reduce((sum, { graph }) => sum + graph.nodes.length, 0) / views.length;
    const { paint } = terminal;
    const { activities, done } = collectActivity(views);
    const bar = progressBar((this.settledRuns + done / total) / this.runs, columns() - 30, paint);
    const count = this.runs === 1 ? `${Math.floor(done)}/${total} nodes` : `${this.settledRuns}/${this.runs} runs`;
    const shown = activities.slice(0, Math.max(0, Math.min(tasksShown, (process.stdout.rows || 24) - 3)));
    const more = activities.length - shown.length;
    this.frames++;
    return [
      `  ${bar} ${count}  ${paint("dim", formatDuration(Date.now() - this.startedAtMs))}`,
      ...(await Promise.all(shown.map((activity) => this.activityLine(activity)))),
      ...(more > 0 ? [paint("dim", `    and ${more} more`)] : []),
    ];
  }

  private async activityLine({ view, node, member, taskState }: Activity): Promise<string> {
    const run = this.namesGraphs ? runLabel(view.ref) : shownPartition(view.ref.partition);
    const label = `${this.runs > 1 ? `${run} ` : ""}${node.name}`;
    const name = shorten(label, Math.max(8, Math.floor(columns() / 2))) + (member === undefined ? "" : `[${member}]`);
    const line = (mark: string, facts: string, detail: string): string => {
      const room = Math.max(1, columns() - 5);
      const head = shorten(`${name}  ${facts}`, room);
      const left = room - head.length - 2;
      return `  ${mark} ${head}${left > 3 ? `  ${terminal.paint("dim", shorten(oneLine(detail.slice(0, 1000)), left))}` : ""}`;
    };
    if (taskState.state === "waiting") {
      const seconds = Math.ceil((taskState.until_ms - Date.now()) / 1000);
      const when = seconds > 0 ? `in ${formatDuration(seconds * 1000)}` : "at the next free slot";
      const facts = taskState.for === "retry" ? `attempt ${taskState.attempt + 1} ${when}` : "waits for";
      return line(terminal.paint("yellow", "◷"), facts, taskState.reason);
    }
    const [last = ""] = await lastLogLines(this.app, view, node, member, 1);
    const facts =
      formatDuration(Date.now() - (taskState.started_at_ms ?? 0)) +
      (taskState.state === "running" && taskState.batch ? `, batch of ${taskState.batch.size}` : "") +
      (taskState.attempt > 1 ? `, attempt ${taskState.attempt}` : "");
    return line(terminal.paint("cyan", spinner[this.frames % spinner.length] ?? ""), facts, last);
  }
}
