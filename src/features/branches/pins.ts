// Finds what retention must spare for branches, and for the undo of their promotions.

import { branchOfRun } from "../../core/branches/names.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import type { AppContext } from "../context.js";
import { allBranches } from "./open.js";
import { branchRuns } from "./results.js";

export interface BranchPins {
  /** The store keys of production's runs that a branch has changed. Its results and its undo name their data. */
  readonly runs: ReadonlySet<string>;
  readonly definitions: ReadonlySet<string>;
  /** Checks whether tables may be needed though production has no run of their id. */
  holdsTablesOf(runId: string): boolean;
}

/** How long a promotion may take to copy tables for the runs that it is about to create. */
const preparingMs = 6 * 3_600_000;

export async function branchPins(app: AppContext): Promise<BranchPins> {
  const [runs, definitions, ids] = [new Set<string>(), new Set<string>(), new Set<string | undefined>()];
  let isPreparing = false;
  for (const { record } of await allBranches(app)) {
    ids.add(record.id);
    isPreparing ||= app.platform.clock.now() - (record.promoting_at_ms ?? -Infinity) < preparingMs;
    for (const { definition, base = definition } of Object.values(record.graphs)) definitions.add(definition).add(base);
    for await (const { name, run } of branchRuns(app.records, record)) {
      runs.add(storeKeys.run(name));
      for (const hash of definitionsOf(run)) definitions.add(hash);
    }
  }
  return { runs, definitions, holdsTablesOf: (runId) => isPreparing || ids.has(branchOfRun(runId)) };
}
