// Formats the summary of a finished run for a terminal.

import { runLabel } from "../../core/records/store-keys.js";
import { firstFailedMember } from "../../core/runs/failed-member.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { NodeState } from "../../core/statuses.js";
import type { AppContext } from "../../features/context.js";
import { lastLogLines } from "../../features/logs/logs.js";
import { plural } from "../../util/text.js";
import { errorWithLog } from "../output/error-log.js";
import { styleOf } from "../output/table.js";
import { oneLine, terminal } from "../output/terminal.js";
import { commandLine, type StoreOptions } from "../store.js";

const logLines = 10;
const failuresShown = 5;

export const marks = {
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

export function summaryLine(view: RunView, took: string): string {
  const { state, only } = view.run;
  const headline = `${marks[state]} ${runLabel(view.ref)} ${state}${only ? " (partial)" : ""}`;
  return `${terminal.paint(styleOf(state), headline)}${took}: ${describeTotals(view)}`;
}

export async function describeFailures(app: AppContext, view: RunView, options: StoreOptions): Promise<string[]> {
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
