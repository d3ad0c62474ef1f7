// Decides which runs and results must outlast the retention period, because of their tables.
import type { NodeRecord, ResultId, RunName, RunRecord } from "../../core/records/records.js";
import { parseStoreKey } from "../../core/records/store-keys.js";
import { isMaterialization } from "../../core/runs/heads.js";
import { checkedVersionOf } from "../../engine/sources/checked-version.js";
import { LostError } from "../../storage/contract/errors.js";
import { readResult } from "../../storage/records/heads.js";
import { resultKeysOf } from "../../storage/records/result-keys.js";
import { filesNamedBy } from "../../storage/records/tables.js";
import { ignoring } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { type TablesInUse, tablesInUse } from "../tables/in-use.js";
import { KeepRules } from "../tables/keep.js";

/** A partition's current or last checked tables, with the results that must stay for them. */
interface Needed {
  readonly result: NodeRecord;
  readonly ids: readonly ResultId[];
  /** True for the last checked value of another kind, which a source with `all` reads for as long as the run stays. */
  readonly isValue?: boolean;
}

/** It reads what is in use once, so create one for each pass. */
export class NeededTables {
  readonly keep: KeepRules;
  private used: Promise<TablesInUse> | undefined;

  constructor(private readonly app: AppContext) {
    this.keep = new KeepRules(app);
  }

  /** Returns the files of a run that tasks are about to read. */
  async inUse(runId: string): Promise<ReadonlyMap<string, unknown>> {
    this.used ??= tablesInUse(this.app);
    return (await this.used).get(runId) ?? new Map();
  }

  /** Checks whether a run must not expire. */
  async holdsRun(name: RunName, run: RunRecord): Promise<boolean> {
    let past: ReadonlySet<string> | undefined;
    for await (const { result, isValue } of this.neededIn(name, run)) {
      if (isValue) continue;
      past ??= await this.keep.pastKeep(name, run);
      if (!past.has(result.node)) return true;
    }
    return (await this.inUse(run.id)).size > 0;
  }

  /** Returns the ids of the results that a run's current tables and last checked versions depend on. */
  async resultsIn(name: RunName, run: RunRecord): Promise<Set<ResultId>> {
    const ids = new Set<ResultId>();
    for await (const needed of this.neededIn(name, run)) for (const id of needed.ids) ids.add(id);
    return ids;
  }

  /** Returns the names of a result's files. A result whose output is lost has none. */
  async filesOf(result: NodeRecord): Promise<string[]> {
    const files = await filesNamedBy(this.app.records, result).catch(ignoring(LostError));
    return files?.map(({ file }) => file) ?? [];
  }

  private async *neededIn(name: RunName, run: RunRecord): AsyncGenerator<Needed> {
    const { records } = this.app;
    const isOwnTable = async (result: NodeRecord): Promise<boolean> =>
      result.run === run.id && (await this.filesOf(result)).length > 0;
    for (const key of await resultKeysOf(records, { ...name, definitions: [...(run.earlier ?? []), run.definition] })) {
      const parsed = parseStoreKey(key);
      const asset = parsed.kind === "record" ? parsed.asset : undefined;
      const head = asset === undefined ? undefined : await records.outcomes.read(key);
      if (asset === undefined || !head) continue;
      const current = isMaterialization(head)
        ? head
        : head.last_good && (await readResult(records, key, head.last_good.id));
      // Pruning never removes what a head holds or points at.
      if (current && (await isOwnTable(current))) yield { result: current, ids: [] };
      // Only a rerun gives an asset an earlier version.
      if (run.epoch === 0) continue;
      const checked = await checkedVersionOf(records, asset, name.partition, head).catch(ignoring(LostError));
      if (checked?.result?.run === run.id)
        yield { result: checked.result, ids: checked.needs, isValue: checked.tables.length === 0 };
    }
  }
}
