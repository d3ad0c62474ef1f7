// Finds out whether a run is queued under `max_active_runs` or its backfill's `--max-active`, and behind which runs.

import type { RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { backfillOf } from "../../core/runs/backfill.js";
import type { RunView } from "../../core/runs/run-view.js";
import { openRuns } from "../../storage/records/open-runs.js";
import { memoize } from "../../util/collections/memoize.js";
import type { AppContext } from "../context.js";
import { graphRecord } from "../publishing/published.js";
import { activeRuns, readRun } from "./find.js";

export interface QueuePosition {
  /** The limit that has been reached, in words. */
  readonly limit: string;
  /** Some of the runs that it waits behind. */
  readonly behind: readonly RunName[];
}

const behindNamed = 5;

/** Caches what runs have in common, so create a new one for each report. */
export class QueuePositions {
  private readonly permitted = memoize((graph: string) => this.permittedOf(graph));
  private readonly working = memoize((graph: string) => memoize((backfill: string) => this.workingOf(graph, backfill)));

  constructor(private readonly app: AppContext) {}

  async of({ ref, run, graph, running, totals }: RunView): Promise<QueuePosition | undefined> {
    if (run.state !== "active" || running.size > 0 || totals.ready === 0) return undefined;
    const published = (await graphRecord(this.app, ref.graph))?.value;
    const most = published ? published.max_active_runs : graph.maxActiveRuns;
    if (most) {
      const { ids, named } = await this.permitted(ref.graph);
      if (!ids.has(run.id) && ids.size >= most) return { limit: `max_active_runs is ${most}`, behind: named };
    }
    const { id, max_active } = backfillOf(run) ?? {};
    if (id === undefined || !max_active) return undefined;
    const working = await this.working(ref.graph)(id);
    if (working.length < max_active) return undefined;
    return { limit: `its backfill makes at most ${max_active} at a time`, behind: working.slice(0, behindNamed) };
  }

  private async permittedOf(graph: string): Promise<{ ids: Set<string>; named: RunName[] }> {
    const { records } = this.app;
    const ids = new Set(Object.values((await records.permits.get(storeKeys.permits(graph)))?.value.held ?? {}).flat());
    const named: RunName[] = [];
    for (const name of await openRuns(records, graph)) {
      if (named.length >= Math.min(ids.size, behindNamed)) break;
      if (ids.has((await records.runs.get(storeKeys.run(name)))?.value.id ?? "")) named.push(name);
    }
    return { ids, named };
  }

  /** Returns a backfill's runs that have a running task. Only their scheduler knows exactly which hold run slots. */
  private async workingOf(graph: string, backfill: string): Promise<RunName[]> {
    const working: RunName[] = [];
    for (const { partition, run } of await activeRuns(this.app, graph)) {
      const view = backfillOf(run)?.id === backfill ? await readRun(this.app, { graph, partition }) : undefined;
      if (view && view.running.size > 0) working.push({ graph, partition });
    }
    return working;
  }
}
