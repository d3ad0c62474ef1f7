// Decides which tables are older than their asset's `keep`. Retention removes those, and notes that in their run, so that
// their absence is no fault even after `keep` has been raised.

import { productionRunId } from "../../core/branches/names.js";
import { type Graph, type Node, nodeProducingId } from "../../core/graph/graph.js";
import { afterAllTimes } from "../../core/partitions/partition-keys.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import { writerOf } from "../../core/tables/ports.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { AppContext } from "../context.js";
import { newestRuns } from "../runs/find.js";

/** Returns when a partition's age starts to count: at its end, or without one, when its run finished. */
const agedFromMs = ({ bounds, settled_at_ms }: RunRecord): number => bounds?.end_ms ?? settled_at_ms ?? Infinity;

const isPastKeep = ({ keepMs }: Pick<Node, "keepMs">, run: RunRecord, nowMs: number): boolean =>
  keepMs !== undefined && agedFromMs(run) + keepMs < nowMs;

/** Checks whether a file was removed for its age. */
export function wasRemoved(run: RunRecord | undefined, file: string): boolean {
  const writer = writerOf(file);
  if (!writer || !run || writer.runId !== productionRunId(run.id)) return false;
  const removed = run.removed_tables ?? {};
  return (
    run.state === "expired" || (Object.hasOwn(removed, writer.node) && writer.epoch <= Number(removed[writer.node]))
  );
}

/** Returns a run's record with the note that some of its files are removed. */
export function withRemoved(run: RunRecord, files: readonly string[]): RunRecord {
  const added = files.flatMap((file) => writerOf(file) ?? []).map(({ node }) => [node, run.epoch]);
  return { ...run, removed_tables: { ...run.removed_tables, ...Object.fromEntries(added) } };
}

/** Applies each graph's present `keep` to its old runs. It caches the graphs, so create one for each request. */
export class KeepRules {
  private readonly graphs = new Map<string, Promise<Graph | undefined>>();

  constructor(private readonly app: AppContext) {}

  /** Returns the ids of a run's nodes whose tables are older than their `keep`. */
  async pastKeep(name: RunName, run: RunRecord): Promise<Set<string>> {
    const { records, platform } = this.app;
    const present = await getOrCreate(this.graphs, name.graph, () => this.presentGraph(name.graph));
    const past = new Set<string>();
    for (const hash of present ? definitionsOf(run) : []) {
      for (const node of (await records.definitions.tryGet(hash))?.nodes ?? []) {
        const isPast = (id: string): boolean =>
          isPastKeep((present && nodeProducingId(present, id)) ?? node, run, platform.clock.now());
        if (node.assetIds.length > 0 && node.assetIds.every(isPast)) past.add(node.id);
        else past.delete(node.id);
      }
    }
    return past;
  }

  private async presentGraph(graph: string): Promise<Graph | undefined> {
    const { app } = this;
    const newest = async () =>
      (await newestRuns(app, graph, 1, afterAllTimes))[0] ?? (await newestRuns(app, graph, 1))[0];
    const hash = (await app.records.getGraph(graph))?.definition ?? (await newest())?.run.definition;
    return hash === undefined ? undefined : app.records.definitions.tryGet(hash);
  }
}
