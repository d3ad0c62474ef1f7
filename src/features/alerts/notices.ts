// Builds the notice for each kind of alert. Ids are derived from the event, so noticing it twice sends one alert.

import type { Graph, Node } from "../../core/graph/graph.js";
import { assetIdIn } from "../../core/graph/graph.js";
import { forKey, shownPartition } from "../../core/partitions/partition-keys.js";
import type { BackfillRecord, Notice } from "../../core/records/records.js";
import { blobNames, runLabel } from "../../core/records/store-keys.js";
import { backfillOf } from "../../core/runs/backfill.js";
import { summarizeError } from "../../core/runs/error-summary.js";
import { firstFailedMember } from "../../core/runs/failed-member.js";
import { sha256 } from "../../core/runs/ids.js";
import type { RunView } from "../../core/runs/run-view.js";
import { originalRerunOf } from "../../core/runs/task-state.js";
import { plural, someOf } from "../../util/text.js";
import { formatDuration, formatTime } from "../../util/time/duration.js";
import type { Freshness } from "../assets/freshness.js";

export const noticeId = (...parts: readonly (string | number)[]): string => sha256(parts.join("/")).slice(0, 32);

function about(graph: Graph, node?: Node): Pick<Notice, "graph" | "node" | "owner" | "tags"> {
  const { owner, tags } = (node ?? graph).labels;
  return { graph: graph.name, node: node?.name, owner, tags };
}

/** Returns the fields that identify a run's notice. A backfill's runs share an id, so only the first is reported. */
function runIdentity(
  view: RunView,
  event: "failed" | "recovered",
): Pick<Notice, "id" | "event" | "at_ms" | "partition" | "backfill"> {
  const { id, epoch, settled_at_ms, requested_at_ms } = view.run;
  const backfill = backfillOf(view.run)?.id;
  return {
    id: backfill ? noticeId(event, backfill) : noticeId(event, id, epoch),
    event,
    at_ms: settled_at_ms ?? requested_at_ms,
    partition: view.ref.partition,
    backfill,
  };
}

export function runFailed(view: RunView): Notice {
  const failed = view.graph.nodes.filter((node) => view.hasFailed(node));
  const [node] = failed;
  const member = node && firstFailedMember(view, node);
  const taskState = node && view.taskStateOf(node, member)?.value;
  const own = runIdentity(view, "failed");
  const where = node ? ` at ${someOf(failed.map(({ name }) => name))}` : "";
  const rest = own.backfill ? ", in a backfill whose other failures are summarized when it ends" : "";
  return {
    ...own,
    ...about(view.graph, node),
    title: `${runLabel(view.ref)} failed${where}${rest}`,
    cause: summarizeError((node && view.currentRecordOf(node)?.error) ?? "some of its nodes were cancelled"),
    log:
      taskState &&
      blobNames.log(view.run.id, node.id, { member, rerun: originalRerunOf(taskState), attempt: taskState.attempt }),
  };
}

export function runRecovered(view: RunView): Notice {
  const own = runIdentity(view, "recovered");
  const rest = own.backfill ? " It is part of a backfill, whose other recoveries are not reported." : "";
  return {
    ...own,
    ...about(view.graph),
    title: `${runLabel(view.ref)} recovered`,
    cause: `It had failed, and is now complete.${rest}`,
  };
}

/** Builds the summary of a backfill's failures. `example` is one of them. */
export function backfillFailed(graph: Graph, id: string, record: BackfillRecord, example: Notice | undefined): Notice {
  const { from, to, settled, error, settled_at_ms, requested_at_ms } = record;
  const runs = plural(settled.complete + settled.failed + settled.cancelled, "run");
  return {
    ...about(graph),
    id: noticeId("summary", id),
    event: "failed",
    at_ms: settled_at_ms ?? requested_at_ms,
    backfill: id,
    title: `The backfill of ${graph.name} from ${from} to ${to} ${error ? "stopped early" : "ended"}: ${settled.failed} of ${runs} failed`,
    cause:
      error ??
      (example
        ? `${shownPartition(example.partition ?? "")} at ${example.node}: ${example.cause}`
        : "they have since changed"),
    log: example?.log,
  };
}

export function keysRefused(graph: Graph, cause: string, listedAtMs: number): Notice {
  return {
    ...about(graph),
    id: noticeId("keys", graph.id, listedAtMs),
    event: "failed",
    at_ms: listedAtMs,
    title: `${graph.name} cannot start its runs`,
    cause,
  };
}

export function assetLate(
  graph: Graph,
  node: Node,
  asset: string,
  { fromMs, untilMs, worstKey }: Freshness,
  nowMs: number,
): Notice {
  const within = node.freshWithinMs ?? 0;
  return {
    ...about(graph, node),
    id: noticeId("late", assetIdIn(node, asset), untilMs),
    event: "late",
    at_ms: nowMs,
    asset,
    title: `${asset} of ${graph.name} is late`,
    cause: `It should have new data within ${formatDuration(within)}, and has had none${forKey(worstKey)} since ${formatTime(fromMs)}.`,
  };
}

export function assetRecovered(graph: Graph, node: Node, asset: string, lateId: string, nowMs: number): Notice {
  return {
    ...about(graph, node),
    id: noticeId("recovered", lateId),
    event: "recovered",
    at_ms: nowMs,
    asset,
    title: `${asset} of ${graph.name} recovered`,
    cause: "It was late, and no longer is.",
  };
}

export function testNotice(graph: Graph, { on }: Graph["alerts"][number], nowMs: number): Notice {
  return {
    ...about(graph),
    id: noticeId("test", graph.name, nowMs),
    event: "test",
    at_ms: nowMs,
    title: `A test of the alerts of ${graph.name}`,
    cause: `Nothing is wrong. This address receives alerts for: ${on.join(", ")}.`,
  };
}
