// Reports this process's runs to an OpenLineage collector. Only the process's exit waits for the collector.

import type { RunListener } from "../engine/station.js";
import type { Post, PostResult } from "../model/alert-message.js";
import { isWebUrl } from "../model/alerts.js";
import type { Node } from "../model/graph.js";
import { LineageEvents } from "../model/lineage-events.js";
import type { RunView } from "../model/run-view.js";
import type { Environment } from "../model/world.js";
import { Outbox } from "./outbox.js";

const runEndings = { complete: "COMPLETE", failed: "FAIL", cancelled: "ABORT", expired: "ABORT" } as const;

export interface Lineage {
  /** Returns a listener for one run. */
  listener(): RunListener;
  close(): Promise<void>;
}

function runListener(events: LineageEvents, emit: (event: () => object) => void): RunListener {
  let view: RunView | undefined;
  let isOpen = false;
  /** For each node, the rerun count of the task that was last reported, and whether its end was. */
  const told = new Map<string, { readonly count: number; readonly hasEnded: boolean }>();

  function tell(current: RunView, node: Node): void {
    const [record, claim] = [current.currentRecordOf(node), current.openClaimOf(node)];
    const count = current.countOf(node);
    const before = told.get(node.name)?.count === count ? told.get(node.name) : undefined;
    if (before?.hasEnded || !(record || claim?.state === "running" || claim?.state === "mapping")) return;
    told.set(node.name, { count, hasEnded: record !== undefined });
    // Skip a result for which no task ran.
    if (record && !before && (record.reused || record.attempts === 0) && record.status !== "failed" && !record.members)
      return;
    const startedMs = claim?.first_started_at_ms ?? record?.started_at_ms ?? record?.terminated_at_ms ?? Date.now();
    if (!before) emit(() => events.ofNode(current, node, startedMs));
    if (record) emit(() => events.ofNode(current, node, record.terminated_at_ms, record));
  }

  return {
    reset(next) {
      const [earlier, { state, epoch, settled_at_ms }, nowMs] = [view, next.run, Date.now()];
      const isNewEpoch = earlier?.run.epoch !== epoch;
      view = next;
      if (earlier && isOpen && isNewEpoch) emit(() => events.ofRun(earlier, "ABORT", nowMs));
      if (isNewEpoch) isOpen = state === "active";
      if (isNewEpoch && isOpen) emit(() => events.ofRun(next, "START", nowMs));
      for (const node of next.graph.nodes) {
        if (earlier || !next.currentRecordOf(node)) tell(next, node);
        else told.set(node.name, { count: next.countOf(node), hasEnded: true });
      }
      if (!isOpen || state === "active") return;
      isOpen = false;
      emit(() => events.ofRun(next, runEndings[state], settled_at_ms ?? nowMs));
    },
    changed(node, member) {
      if (view && member === undefined) tell(view, node);
    },
    // The scheduler receives the same error and handles it.
    failed() {},
  };
}

export function openLineage(
  env: Environment,
  version: string,
  post: (post: Post) => Promise<PostResult>,
  warn: (message: string) => void,
): Lineage | undefined {
  const { OPENLINEAGE_URL = "", OPENLINEAGE_ENDPOINT, OPENLINEAGE_API_KEY, OPENLINEAGE_NAMESPACE } = env;
  if (env.OPENLINEAGE_DISABLED?.toLowerCase() === "true") return undefined;
  const url = `${OPENLINEAGE_URL.trim().replace(/\/+$/, "")}/${(OPENLINEAGE_ENDPOINT || "api/v1/lineage").replace(/^\/+/, "")}`;
  if (!isWebUrl(url))
    return void warn("OPENLINEAGE_URL does not start with http:// or https://, so no lineage is sent");
  const headers: Post["headers"] = OPENLINEAGE_API_KEY ? { authorization: `Bearer ${OPENLINEAGE_API_KEY.trim()}` } : {};
  const events = new LineageEvents({
    namespace: OPENLINEAGE_NAMESPACE || "freshet",
    producer: `pkg:generic/freshet@${version}`,
  });
  const outbox = new Outbox(
    (body) => post({ url, headers, body }),
    (why) => warn(`lineage events are being lost: ${why}`),
  );
  return {
    listener: () => runListener(events, (event) => outbox.add(() => JSON.stringify(event()))),
    close: () => outbox.close(),
  };
}
