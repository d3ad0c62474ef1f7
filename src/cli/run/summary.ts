// Formats the summary of a finished run for a terminal.

import type { Control } from "../../control/control.js";
import { lastLogLines } from "../../control/logs.js";
import { firstFailedMember } from "../../model/failed-member.js";
import { runLabel } from "../../model/keys.js";
import type { RunView } from "../../model/run-view.js";
import type { NodeState } from "../../model/statuses.js";
import { plural } from "../../model/text.js";
import { withLog } from "../error-log.js";
import { commandLine, type StoreOptions } from "../session.js";
import { styleOf } from "../table.js";
import { oneLine, terminal } from "../terminal.js";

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

export async function describeFailures(control: Control, view: RunView, options: StoreOptions): Promise<string[]> {
  const { paint } = terminal;
  const failed = view.graph.nodes.filter((node) => view.stateOf(node) === "failed");
  const lines: string[] = [];
  for (const node of failed.slice(0, failuresShown)) {
    const member = firstFailedMember(view, node);
    const log = await lastLogLines(control, view, node, member, logLines);
    const account = withLog(view.currentRecordOf(node)?.error ?? "", log);
    // Do not repeat the log's last line in the headline, since it is shown right below.
    const repeated = `: ${log.at(-1)?.trim()}`;
    const headline = account.headline.endsWith(repeated)
      ? account.headline.slice(0, -repeated.length)
      : account.headline;
    const title = view.hasFailed(node)
      ? paint("red", `${marks.failed} ${node.name}`)
      : paint("yellow", `! ${node.name}`);
    lines.push("", `${title}: ${headline}`, ...account.lines.map((line) => `  ${line}`));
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
