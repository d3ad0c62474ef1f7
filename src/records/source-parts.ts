// Decides whether one partition of a source is ready: materialized, current in its run, and past its checks.

import { type Graph, type Node, nodeMaking, reachable } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import { beganEarly, remakeTimeOf, restsOnProvisional } from "../model/provisional.js";
import type { NodeRecord, RunName, RunRecord, StoredOutput } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { hasEnded } from "../model/staleness.js";
import type { Clock } from "../model/world.js";
import { loadRun } from "./load-run.js";
import { getAbridged } from "./outputs.js";
import type { OnRead } from "./producers.js";
import type { Records } from "./records.js";
import { loadCounts } from "./values.js";

/** Why a partition of a source is not ready. */
export interface Hindrance {
  /** Text that follows the source's name in a message. */
  readonly problem: string;
  /** The node that the source waits for, if known. */
  readonly at?: (RunName & { readonly node: string }) | undefined;
  /** The records have expired, so the partition will not become ready by itself. */
  readonly isGone?: boolean | undefined;
  /** The run has finished without the asset. */
  readonly hasSettled?: boolean | undefined;
  readonly hasNoRun?: boolean | undefined;
}

/** Flags that are true of several results if they are true of any. */
export interface Traits {
  /** The result depends on a partition that had not ended, and has yet to be rerun. */
  readonly isProvisional?: boolean | undefined;
  /** The result is newer than the upgrade from the first release, whose fingerprints have no `format`. */
  readonly isSinceUpgrade?: boolean | undefined;
}

export const noTraits: Traits = {};

export const traitsOf = (all: readonly Traits[]): Traits => ({
  isProvisional: all.some(({ isProvisional }) => isProvisional),
  isSinceUpgrade: all.some(({ isSinceUpgrade }) => isSinceUpgrade),
});

/** When a task ran, and on what. */
export type Work = Pick<NodeRecord, "started_at_ms" | "terminated_at_ms" | "fingerprint">;

export type Made = Traits &
  Pick<NodeRecord, "run" | "rerun" | "version" | "skipped" | "part" | keyof StoredOutput | keyof Work>;

export const isSinceUpgrade = (record: NodeRecord | undefined): boolean => record?.fingerprint?.format !== undefined;

export const madeOf = (record: NodeRecord): Made => ({ ...record, isSinceUpgrade: isSinceUpgrade(record) });

export interface StoreAndClock {
  readonly records: Records;
  readonly world: { readonly clock: Pick<Clock, "now"> };
}

/** Returns a stand-in result for a node that was skipped because an upstream was. Such a node has no record. */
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
  const above = [...reachable([own], ({ inputs }) => inputs)].map((each) => view.currentRecordOf(each));
  return {
    run: run.id,
    rerun: 0,
    version: "skipped",
    terminated_at_ms: run.settled_at_ms ?? 0,
    skipped: true,
    isSinceUpgrade: above.some((record) => record?.skipped && isSinceUpgrade(record)),
  };
}

/** Blocks a provisional result once its partition has ended, if a daemon is going to rerun it. */
async function unlessOutdated(
  { records, world }: StoreAndClock,
  producer: Graph,
  { name, run, maker }: { readonly name: RunName; readonly run: RunRecord; readonly maker: Node },
  made: Made,
): Promise<Made | Hindrance> {
  const isListed = (beganEarly(run) || producer.trigger) && (await records.provisional.get(keys.provisional(name)));
  const view = isListed ? await loadRun(records, name) : undefined;
  const node = view?.graph.byName.get(maker.name);
  if (!view || !node) return made;
  const isEarly = restsOnProvisional(view, node);
  const published = (await records.graphs.get(keys.graph(name.graph)))?.value;
  const isRemade = remakeTimeOf(published, producer, run) !== undefined;
  if (isEarly && isRemade && hasEnded(run.bounds, world.clock.now())) {
    const by = published?.schedule ? "firing" : "trigger";
    return { problem: `${runLabel(name)} was made before it had ended, and its ${by} has yet to make it again` };
  }
  // A triggered run stays listed while its own sources are provisional.
  return { ...made, isProvisional: isEarly || (isRemade && producer.trigger !== undefined) };
}

/** Reads one partition of an asset, and returns its result or why it is not ready. */
export async function readPart(
  from: StoreAndClock,
  producer: Graph,
  asset: string,
  partition: string,
  notice?: OnRead,
): Promise<Made | Hindrance> {
  const { records } = from;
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
  const ready = (made: Made): Promise<Made | Hindrance> => unlessOutdated(from, producer, { name, run, maker }, made);
  let made: NodeRecord | undefined;
  for (const node of [
    maker,
    ...maker.checks.filter(({ check }) => check?.severity === "error" && check.asset === asset),
  ]) {
    const key = keys.record(name, node === maker ? { name: node.name, asset } : node);
    notice?.(key);
    const record = (await getAbridged(records, key))?.value;
    const stands = isCurrent(record, run.id, node, counts);
    made ??= record;
    if (stands && record.skipped && node === maker) return ready(madeOf(record));
    if (stands && record.status === "succeeded") continue;
    const skipped = !stands && (await passedOver(records, name, run, node));
    if (skipped && node === maker) return ready(skipped);
    if (skipped) continue;
    const ended = record?.status === "failed" ? "failed" : "was cancelled";
    const state = stands ? ended : run.state === "active" ? "has yet to end" : "did not run";
    return {
      problem: `${node.check ? "the check " : ""}${node.name} of ${runLabel(name)} ${state}`,
      at: at(node.name),
      hasSettled: run.state !== "active",
    };
  }
  return ready(madeOf(made as NodeRecord));
}
