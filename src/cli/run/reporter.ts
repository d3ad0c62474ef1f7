// Reports the progress of `run` as swale's lines or as JSON. A terminal gets `LiveReporter`.
import type { Prepared } from "../../control/prepare-run.js";
import { durationOf } from "../../control/status.js";
import type { Node } from "../../model/graph.js";
import { runLabel } from "../../model/keys.js";
import type { NodeRecord } from "../../model/records.js";
import type { RunView } from "../../model/run-view.js";
import type { RunListener } from "../../records/feed.js";
import { harmless, indent, terminal } from "../terminal.js";

export interface Reporter {
  began(view: RunView, prepared: Prepared): void;
  /** Called when the run's view has been replaced. */
  moved?(view: RunView): void;
  /** Called when a node has a result. `isNew` is false for a result from before this command. */
  recorded(view: RunView, record: NodeRecord, isNew: boolean): void;
  /** Called when a node starts to wait for another graph or for a person, and when the reason changes. */
  waits?(view: RunView, node: Node, reason: string): void;
  settled(view: RunView): void | Promise<void>;
  close?(): void;
}

/** Returns a listener that passes each of a run's current results to the reporter, once. */
export function listenerFor(reporter: Reporter, prepared: Prepared): RunListener {
  const told = new Map<string, number>();
  const reasons = new Map<string, string>();
  const tellWait = (view: RunView, node: Node): void => {
    const claim = view.openClaimOf(node);
    if (
      claim?.state !== "waiting" ||
      (claim.for !== "source" && !claim.wake) ||
      reasons.get(node.name) === claim.reason
    )
      return;
    reasons.set(node.name, claim.reason);
    reporter.waits?.(view, node, claim.reason);
  };
  let current: RunView | undefined;
  const tell = (view: RunView, record: NodeRecord | undefined, isNew: boolean): void => {
    if (!record || told.get(record.node) === record.rerun) return;
    told.set(record.node, record.rerun);
    reporter.recorded(view, record, isNew);
  };
  return {
    reset(view) {
      const isFirst = current === undefined;
      if (isFirst) reporter.began(view, prepared);
      else reporter.moved?.(view);
      current = view;
      const records = view.graph.nodes.flatMap((node) => view.currentRecordOf(node) ?? []);
      for (const record of records.sort((a, b) => a.terminated_at_ms - b.terminated_at_ms))
        tell(view, record, !isFirst);
      if (view.totals.ready > 0) for (const node of view.graph.nodes) tellWait(view, node);
    },
    changed(node) {
      if (!current) return;
      const record = current.currentRecordOf(node);
      if (record) tell(current, record, true);
      else tellWait(current, node);
    },
  };
}

function rootCount(view: RunView): number {
  const isRoot = (node: Node): boolean => node.upstreams.length === 0 && view.stateOf(node) !== "omitted";
  return view.graph.nodes.filter(isRoot).length;
}

export const lineReporter: Reporter = {
  began(view, { did }) {
    const how = did === "started" ? `started, ${rootCount(view)} root node(s) submitted` : "run exists, resuming";
    terminal.print(`${runLabel(view.ref)}: ${how}`);
  },
  recorded(_, { node, status, run_id, error, skipped, skip_reason }) {
    terminal.print(`  ${node}: ${skipped ? "skipped" : status} (${run_id})`);
    if (skip_reason) terminal.print(indent(harmless(skip_reason), "    "));
    if (error) terminal.print(indent(harmless(error), "    "));
  },
  waits: (view, node, reason) => terminal.note(`${node.name} of ${runLabel(view.ref)} waits for ${reason}`),
  settled: (view) => terminal.print(`${runLabel(view.ref)}: ${view.run.state}`),
};

function event(name: string, { ref: { graph, partition } }: RunView, fields: object): void {
  terminal.json({ event: name, graph, partition, ...fields });
}

export const jsonReporter: Reporter = {
  began: (view, { did, run }) => event(did === "started" ? "started" : "resumed", view, { definition: run.definition }),
  recorded(view, record) {
    const { node, status, run_id: task_id, attempts, error, reused, skipped } = record;
    event("node", view, { node, status, task_id, attempts, duration_ms: durationOf(record), error, reused, skipped });
  },
  waits: (view, node, reason) => event("waiting", view, { node: node.name, waits_for: reason }),
  settled: (view) => event("settled", view, { state: view.run.state, partial: view.run.only !== undefined }),
};
