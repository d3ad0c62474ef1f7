// Format 1 did not record when a result stopped counting, which a cancel needs in order to give the result back.

import type { RunRecord } from "../core/records/records.js";
import { keyPatterns, lastKeyPart, parseStoreKey } from "../core/records/store-keys.js";
import type { RunView } from "../core/runs/run-view.js";
import { loadCounts, storeSuperseded } from "../storage/records/blob-values.js";
import { ignoreUnreadable } from "../storage/records/definitions.js";
import { loadRun } from "../storage/records/load-run.js";
import type { Records } from "../storage/records/records.js";
import type { RecordStep } from "./step.js";

/** Returns the epoch in which each result that awaits a rerun was superseded, or undefined unless all are known. */
async function supersededIn({ epochs, blobs }: Records, view: RunView): Promise<Map<string, number> | undefined> {
  const awaiting = view.graph.nodes.filter((node) => view.recordOf(node) && !view.currentRecordOf(node));
  // A task at a count in between may have begun and changed the data, and format 1 kept no trace of that.
  if (awaiting.some((node) => view.rerunCountOf(node) - 1 !== view.recordOf(node)?.rerun)) return undefined;
  const counts = new Map(awaiting.map((node) => [node.id, view.rerunCountOf(node)]));
  const superseded = new Map<string, number>();
  for await (const page of epochs.scan(keyPatterns.epochs(view.run.id))) {
    // A daemon's own rerun may be the one that makes provisional results final, and those must not come back.
    for (const { key, value } of page.filter(({ value }) => value.request !== undefined))
      for (const [id, count] of await loadCounts(blobs, value))
        if (counts.get(id) === count) superseded.set(id, Number(lastKeyPart(key)));
  }
  return superseded.size === counts.size ? superseded : undefined;
}

export const requestedReruns: RecordStep = {
  name: "requested reruns",
  pattern: keyPatterns.runs(),
  async convert({ key, value }, { records }) {
    const [name, run] = [parseStoreKey(key), JSON.parse(value) as RunRecord];
    if (name.kind !== "run" || run.state !== "active" || run.epoch === 0 || run.superseded) return undefined;
    const view = await loadRun(records, name).catch(ignoreUnreadable);
    const epochs = view && (await supersededIn(records, view).catch(ignoreUnreadable));
    if (!epochs?.size) return undefined;
    return records.runs.writeOf(key, { ...run, superseded: await storeSuperseded(records.blobs, run.id, epochs) })
      .value;
  },
};
