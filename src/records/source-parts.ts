// One partition of a source: whether it is made, current in its own run, and has passed its checks.

import { type Graph, type Node, nodeMaking } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import type { NodeRecord, RunName, RunRecord } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { loadRun } from "./load-run.js";
import type { OnRead } from "./producers.js";
import type { Records } from "./records.js";
import { loadCounts } from "./values.js";

export interface Hindrance {
  /** Follows the source's name. */
  readonly problem: string;
  /** The node that it waits for, where that is known. */
  readonly at?: (RunName & { readonly node: string }) | undefined;
  /** Its records have expired, so it will not be ready by itself. */
  readonly isGone?: boolean | undefined;
  /** Its run has settled without it. */
  readonly hasSettled?: boolean | undefined;
  readonly hasNoRun?: boolean | undefined;
}

export type Made = Pick<
  NodeRecord,
  "run" | "rerun" | "version" | "terminated_at_ms" | "skipped" | "output" | "output_blob"
>;

/** A node that a skip passed over has no record. */
export async function passedOver(
  records: Records,
  name: RunName,
  run: RunRecord,
  node: Node,
): Promise<Made | undefined> {
  if (!run.has_skips || run.state === "active") return undefined;
  const view = await loadRun(records, name);
  // The run may have another definition than the one that `node` is of.
  const own = view?.graph.byName.get(node.name);
  if (!own || view?.stateOf(own) !== "skipped") return undefined;
  return { run: run.id, rerun: 0, version: "skipped", terminated_at_ms: run.settled_at_ms ?? 0, skipped: true };
}

export async function readPart(
  records: Records,
  producer: Graph,
  asset: string,
  partition: string,
  notice?: OnRead,
): Promise<Made | Hindrance> {
  const name = { graph: producer.name, partition };
  const at = (node = nodeMaking(producer, asset)?.name): Hindrance["at"] =>
    node === undefined ? undefined : { ...name, node };
  notice?.(keys.run(name));
  const run = (await records.runs.get(keys.run(name)))?.value;
  if (!run) return { problem: `${runLabel(name)} has no run yet`, at: at(), hasNoRun: true };
  if (run.state === "expired") return { problem: `${runLabel(name)} has expired`, isGone: true };
  const maker = nodeMaking(await records.definitions.get(run.definition), asset);
  if (!maker) return { problem: `the run ${runLabel(name)} does not make ${asset}` };
  const counts = await loadCounts(records.blobs, run);
  let made: NodeRecord | undefined;
  for (const node of [
    maker,
    ...maker.checks.filter(({ check }) => check?.severity === "error" && check.asset === asset),
  ]) {
    const key = keys.record(name, node === maker ? { name: node.name, asset } : node);
    notice?.(key);
    const record = (await records.outcomes.get(key))?.value;
    const stands = isCurrent(record, run.id, node, counts);
    made ??= record;
    if (stands && record.skipped && node === maker) return record;
    if (stands && record.status === "succeeded") continue;
    const skipped = !stands && (await passedOver(records, name, run, node));
    if (skipped && node === maker) return skipped;
    if (skipped) continue;
    const ended = record?.status === "failed" ? "failed" : "was cancelled";
    const state = stands ? ended : run.state === "active" ? "has yet to end" : "did not run";
    return {
      problem: `${node.check ? "the check " : ""}${node.name} of ${runLabel(name)} ${state}`,
      at: at(node.name),
      hasSettled: run.state !== "active",
    };
  }
  return made as NodeRecord;
}
