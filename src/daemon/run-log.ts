// The daemon's log entries for the progress of a run.
import { durationOf } from "../control/status.js";
import { gistOf } from "../model/cause.js";
import { formatDuration, formatTime } from "../model/duration.js";
import type { Node } from "../model/graph.js";
import { runLabel } from "../model/keys.js";
import type { RunView } from "../model/run-view.js";
import { printedWord, someOf } from "../model/text.js";
import type { RunListener } from "../records/feed.js";
import type { Journal } from "./journal.js";

function logTask(log: Journal, view: RunView, node: Node, member: number | undefined): void {
  const { graph, partition } = view.ref;
  const claim = view.claimOf(node, member)?.value;
  const record = member === undefined ? view.currentRecordOf(node) : undefined;
  const task = `${runLabel(view.ref)} ${node.name}${member === undefined ? "" : `[${member}]`}`;
  const fields = { graph, partition, node: node.name, member, attempt: claim?.attempt };
  if (record?.status === "failed") {
    log("warn", "task_failed", `${task} failed: ${gistOf(record.error ?? "")}`, { ...fields, error: record.error });
  } else if (record) {
    log("debug", `task_${record.status}`, `${task} ${record.status}`, { ...fields, duration_ms: durationOf(record) });
  } else if (claim?.state === "waiting" && claim.for === "retry") {
    const at = formatTime(claim.until_ms);
    log("warn", "task_retry", `${task} is tried again at ${at}, after: ${gistOf(claim.reason)}`, {
      ...fields,
      at,
      error: claim.reason,
    });
  } else if (claim?.state === "waiting") log("debug", "task_waiting", `${task} waits for ${claim.reason}`, fields);
  else if (claim?.state === "running") log("debug", "task_started", `${task} started attempt ${claim.attempt}`, fields);
}

/** Returns a listener that logs a run's tasks. `sawWork` stays false if another process had finished the run. */
export function runLogger(log: Journal): RunListener & { readonly sawWork: boolean } {
  let view: RunView | undefined;
  const logger = {
    sawWork: false,
    reset(next: RunView) {
      const { graph, partition } = next.ref;
      const { state, epoch, definition } = next.run;
      if (state === "active" && epoch !== view?.run.epoch) {
        log("info", "run_active", `making ${runLabel(next.ref)}`, { graph, partition, definition });
        logger.sawWork = true;
      }
      view = next;
    },
    // The scheduler reports the error.
    failed() {},
    changed(node: Node, member: number | undefined) {
      if (view) logTask(log, view, node, member);
    },
  };
  return logger;
}

export function logSettled(log: Journal, view: RunView): void {
  const { graph, partition } = view.ref;
  const { state, epoch, requested_at_ms, settled_at_ms = requested_at_ms } = view.run;
  const failed = view.graph.nodes.filter((node) => view.hasFailed(node)).map(({ name }) => name);
  const duration_ms = epoch === 0 ? settled_at_ms - requested_at_ms : undefined;
  const took = duration_ms === undefined ? "" : ` in ${formatDuration(duration_ms)}`;
  const why =
    failed.length > 0
      ? ` at ${someOf(failed)}; see: freshet why ${graph} ${printedWord(partition)} ${failed[0]}`
      : took;
  const fields = { graph, partition, state, duration_ms };
  log(state === "failed" ? "error" : "info", "run_settled", `${runLabel(view.ref)} ${state}${why}`, fields);
}
