import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { keysAt, recordKeys } from "../../engine/sources/partition-keys.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import type { AppContext } from "../context.js";
import { currentKeysIfAny } from "../partition-keys/expand.js";
import type { LinkedRun } from "./scope.js";

/** Records the partition keys of the runs that do not exist yet. This must precede those runs. */
export async function recordKeysOf(app: AppContext, runs: readonly LinkedRun[]): Promise<void> {
  const added = runs.filter(({ linked, stored, isAsked }) => linked.graph.keying && !stored && !isAsked);
  for (const [{ graph }, ofGraph] of groupBy(added, ({ linked }) => linked)) {
    const current = await currentKeysIfAny(app, graph);
    for (const [time, ofTime] of groupBy(ofGraph, ({ name }) => timeOf(name.partition))) {
      const keys = ofTime.flatMap(({ name }) => partitionKeyOf(name.partition) ?? []);
      const all = new Set([...keys, ...((await keysAt(app.records, graph.name, time))?.keys ?? [])]);
      await recordKeys(app.records, graph.name, time, { keys, whole: current?.every((key) => all.has(key)) ?? false });
    }
  }
}
