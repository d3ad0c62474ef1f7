// Removes old replaced results from runs that do not expire, as when they keep being rerun.
// A run may be active meanwhile.
// Records are deleted before the blobs that they name, and the next pass finishes an interrupted one.

import type { NodeRecord, ResultId, RunName, RunRecord, TaskState } from "../../core/records/records.js";
import type { EpochRecord } from "../../core/records/runs.js";
import {
  blobNames,
  keyPatterns,
  lastKeyPart,
  parseLogName,
  parseStoreKey,
  storeKeys,
} from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import { isMemberDone, progressOf } from "../../core/runs/task-state.js";
import { getValue, loadCounts } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { noSync } from "../../storage/records/records.js";
import { resultKeysOf } from "../../storage/records/result-keys.js";
import type { TypedEntry } from "../../storage/records/typed-bucket.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { getOrCreate, pushTo } from "../../util/collections/get-or-create.js";
import type { JobContext } from "../job-context.js";
import type { NeededTables } from "./needed-tables.js";
import { type ResultSummary, sortResults } from "./run-results.js";

const atOnce = 64;

class RunPruner {
  /** The results that stay, by node and rerun count. */
  private readonly outcomes = new Map<string, Map<number, ResultSummary>>();
  /** The task states of nodes, without their outputs. */
  private readonly nodeStates = new Map<string, TaskState>();
  /** The members whose outcome still counts or may yet count, as `NODE/MEMBER`. */
  private readonly members = new Set<string>();
  /** When the earliest running task began. */
  private busySinceMs = Infinity;
  private acceptedAtMs = 0;

  constructor(
    private readonly context: JobContext,
    private readonly name: RunName,
    private readonly run: RunRecord,
    private readonly beforeMs: number,
    private readonly tables: NeededTables,
  ) {}

  /** Prunes the run and returns how many results were removed. `values` are the names of the run's blobs. */
  async prune(values: readonly string[]): Promise<number> {
    const { raw } = this.context.records;
    const definitions = definitionsOf(this.run);
    const heads = [...(await resultKeysOf(this.context.records, { ...this.name, definitions }))];
    await this.readTaskStates();
    const { kept, replaced } = await sortResults(
      this.context.records,
      this.run.id,
      heads,
      this.beforeMs,
      await this.tableGuard(),
    );
    for (const result of kept) {
      if (result.amendment > 0) this.acceptedAtMs = Math.max(this.acceptedAtMs, result.atMs);
      if (!result.part) getOrCreate(this.outcomes, result.node, () => new Map()).set(result.rerun, result);
    }
    await mapConcurrently(replaced, ({ id }) => raw.delete(storeKeys.result(id), noSync), atOnce);
    await this.removeEpochs();
    await this.removeLogs();
    await this.removeValues(values, heads);
    return replaced.filter(({ part }) => !part).length;
  }

  /** Returns a test for the results that must stay because of tables, however long ago they were replaced. */
  private async tableGuard(): Promise<(id: ResultId, result: NodeRecord) => Promise<boolean>> {
    const { tables, name, run } = this;
    const [needed, inUse] = [await tables.resultsIn(name, run), await tables.inUse(run.id)];
    // A task without stored inputs reads the results that were current when it began.
    const mayBeRead = this.busySinceMs < this.beforeMs;
    return async (id, result) =>
      needed.has(id) ||
      ((mayBeRead || inUse.size > 0) && (await tables.filesOf(result)).some((file) => mayBeRead || inUse.has(file)));
  }

  /** Reads the task states and empties those of leftover members. A node's state sorts before its members'. */
  private async readTaskStates(): Promise<void> {
    const { taskStates } = this.context.records;
    for await (const page of taskStates.scan(keyPatterns.taskStates(this.run.id))) {
      const emptying: Promise<unknown>[] = [];
      for (const { key, value: taskState, revision } of page) {
        const task = parseStoreKey(key);
        if (task.kind !== "task_state") continue;
        if (taskState.state === "running") this.busySinceMs = Math.min(this.busySinceMs, taskState.started_at_ms ?? 0);
        if (task.member === undefined) {
          this.nodeStates.set(task.node, taskState.state === "ended" ? { ...taskState, output: undefined } : taskState);
          if (taskState.state === "mapping")
            this.busySinceMs = Math.min(this.busySinceMs, taskState.started_at_ms ?? 0);
        } else if (this.isLeftOver(taskState, this.nodeStates.get(task.node))) {
          // The state is emptied instead of deleted, since a scheduler that follows the run sees only writes.
          const idle = { ...progressOf(taskState, taskState.epoch), inputs: undefined, state: "idle" } as const;
          emptying.push(taskStates.update(key, idle, revision, noSync));
        } else if (taskState.state !== "idle") this.members.add(`${task.node}/${task.member}`);
      }
      await Promise.all(emptying);
    }
  }

  /** Checks whether a member is left over from an earlier, longer list. */
  private isLeftOver(member: TaskState, node: TaskState | undefined): boolean {
    if (member.state !== "ended" || node?.state !== "ended" || member.rerun >= node.rerun) return false;
    return member.terminated_at_ms < this.beforeMs && !isMemberDone(member, node);
  }

  private isKept(node: string, rerun: number): boolean {
    const byRerun = this.outcomes.get(node);
    if (!byRerun || byRerun.has(rerun)) return true;
    // A task without an outcome, such as one that a rerun overtook, is removed once a later outcome is old.
    for (const outcome of byRerun.values()) if (outcome.rerun > rerun && outcome.atMs < this.beforeMs) return false;
    return true;
  }

  /** Removes the epoch records, which say who requested each result, that no remaining result needs. */
  private async removeEpochs(): Promise<void> {
    const { epochs, blobs } = this.context.records;
    let oldEpoch = 0;
    for (const byRerun of this.outcomes.values())
      for (const { epoch, atMs } of byRerun.values()) if (atMs < this.beforeMs) oldEpoch = Math.max(oldEpoch, epoch);
    const removeIfUnused = async ({ key, value }: TypedEntry<EpochRecord>): Promise<void> => {
      const epoch = Number(lastKeyPart(key));
      if (epoch === 0 || epoch >= oldEpoch) return;
      const raised = (await loadCounts(blobs, value).catch(ignoreUnreadable)) ?? [];
      if (![...raised].some(([node, rerun]) => this.outcomes.get(node)?.has(rerun))) await epochs.delete(key, noSync);
    };
    for await (const page of epochs.scan(keyPatterns.epochs(this.run.id)))
      await mapConcurrently(page, removeIfUnused, atOnce);
  }

  private async removeLogs(): Promise<void> {
    const { records } = this.context;
    const prefix = blobNames.logsOf(this.run.id, "").slice(0, -1);
    const logs = (await records.logs.names(prefix)).map((name) => {
      const [node = ""] = name.slice(prefix.length).split("/");
      return { ...parseLogName(name), node };
    });
    const latest = new Map<string, number>();
    for (const { node, member, rerun } of logs)
      latest.set(`${node}/${member}`, Math.max(rerun, latest.get(`${node}/${member}`) ?? 0));
    const old = logs.filter(({ node, member, rerun }) => {
      const task = `${node}/${member}`;
      // A result that was reused or kept has only the log of the task that first produced it.
      const isCarried =
        member === undefined
          ? [...(this.outcomes.get(node)?.values() ?? [])].some(({ reused }) => reused)
          : this.members.has(task);
      return !this.isKept(node, rerun) && !(latest.get(task) === rerun && isCarried);
    });
    const prefixes = new Set(old.map((log) => `${blobNames.logsOfTask(this.run.id, log)}${log.rerun}/`));
    if (prefixes.size > 0) await records.logs.removeUnder([...prefixes]);
  }

  /** Returns the time before which an unused blob is safe to remove. A newer one may yet get its record. */
  private async safeBeforeMs(): Promise<number> {
    const entries = await this.context.records.open.list({ pattern: keyPatterns.open(this.name) });
    const changedAtMs = this.run.settled_at_ms ?? Math.max(0, ...entries.map(({ value }) => value.at_ms));
    return Math.min(this.beforeMs, this.busySinceMs, Math.max(changedAtMs, this.acceptedAtMs));
  }

  private async removeValues(values: readonly string[], heads: readonly string[]): Promise<void> {
    if (values.length === 0) return;
    const { raw, blobs } = this.context.records;
    const { id } = this.run;
    const beforeMs = await this.safeBeforeMs();
    const unused = new Set(values);
    /** The blobs that may name other blobs, as stored inputs and marks do. */
    const lists: string[] = [];
    const names = new RegExp(`("output_blob":\\{"name":")?(${blobNames.value(id, "[0-9a-f]{64}")})`, "g");
    const use = (text = ""): void => {
      for (const [, isOutput, name = ""] of text.matchAll(names))
        if (unused.delete(name) && !isOutput) lists.push(name);
    };
    const useAll = async (pattern: string): Promise<void> => {
      for await (const page of raw.scan(pattern)) for (const { value } of page) use(value);
    };
    // Records are read in the order in which a blob's name passes between them, so that none is missed.
    use(await raw.read(storeKeys.run(this.name)));
    await useAll(keyPatterns.taskStates(id));
    await mapConcurrently(heads, async (key) => use(await raw.read(key)), atOnce);
    await useAll(keyPatterns.history(id));
    await useAll(keyPatterns.epochs(id));
    for (const name of lists) if (unused.size > 0) use(await getValue(blobs, name).catch(ignoreUnreadable));
    await mapConcurrently([...unused], (name) => blobs.removeIfOlder(name, beforeMs), atOnce);
  }
}

/** Returns how many results were removed. */
export async function pruneRuns(
  context: JobContext,
  names: readonly RunName[],
  beforeMs: number,
  tables: NeededTables,
): Promise<number> {
  if (names.length === 0) return 0;
  const { records, signal } = context;
  // The blobs are listed once, since on NATS any listing reads the name of every blob.
  const values = new Map<string, string[]>();
  for (const name of await records.blobs.names("runs/")) pushTo(values, name.split("/")[1] ?? "", name);
  let results = 0;
  for (const name of names) {
    const run = await records.getRun(name);
    if (signal.aborted) break;
    if (run && run.state !== "expired")
      results += await new RunPruner(context, name, run, beforeMs, tables).prune(values.get(run.id) ?? []);
  }
  return results;
}
