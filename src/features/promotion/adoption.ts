// Decides which of a branch's results production can adopt: those that it would have made itself, and can keep.

import { pMapIterable } from "p-map";
import { isServedByProduction } from "../../core/branches/roles.js";
import type { Graph, Node } from "../../core/graph/graph.js";
import { isDbtCall } from "../../core/graph/operators.js";
import { varsFor } from "../../core/graph/vars.js";
import type { BranchRef, Directories, NodeRecord, RunName, RunRecord } from "../../core/records/records.js";
import { lastKeyPart, resultId, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { isWarning } from "../../core/runs/check-warnings.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { fingerprintVar, versionOf } from "../../core/staleness/fingerprint.js";
import { borrowedRevision } from "../../storage/branches/revision.js";
import { type BranchUse, useKeys } from "../../storage/branches/state.js";
import { branchStateBucket } from "../../storage/format.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { loadTracedFiles } from "../../storage/records/traced-files.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { onBranch } from "../branches/open.js";
import { type BranchRun, headKeysOf } from "../branches/results.js";
import type { AppContext, HashedGraph } from "../context.js";
import { type Plan, Planner } from "../staleness/planner.js";
import { sourceStatus } from "../triggers/source-status.js";

/** Why a result stays behind. */
export type Obstacle = BranchUse | "unsuccessful" | "stale" | "provisional" | "vars" | "input";

/** A definition as production will have it. */
export interface PromotedGraph extends HashedGraph {
  readonly dirs: Directories;
}

/** How many runs are judged or prepared at once. */
export const runsAtOnce = 16;

interface RunPair extends BranchRun {
  /** Production's run of the same partition, as it was before the branch's was judged. */
  readonly replaces: RunRecord | undefined;
}

export interface Candidate extends Pick<RunPair, "name" | "replaces"> {
  readonly promoted: PromotedGraph;
  readonly node: Node;
  /** Which of the branch's results this is. */
  readonly run: string;
  readonly rerun: number;
  /** False if its data is the same as production's. */
  readonly isChanged: boolean;
  obstacle: Obstacle | undefined;
  /** The keys of the heads that it was made from, and of its `error` checks. */
  readonly needs: readonly string[];
}

export class Adoption {
  readonly candidates: Candidate[] = [];
  /** The `error` checks that failed on the branch, in words. */
  readonly failedChecks: string[] = [];
  private readonly app: AppContext;
  private writeTimes: Promise<number[]> | undefined;

  constructor(
    private readonly production: AppContext,
    private readonly branch: BranchRef,
  ) {
    // The branch's results are judged as production will judge them: by its environment and its folders.
    this.app = { ...onBranch(production, branch), platform: production.platform };
  }

  /** Judges a graph's runs, which must be in time order. */
  async add(promoted: PromotedGraph, runs: readonly BranchRun[]): Promise<void> {
    // These are read first, so that the promotion is refused if production changes one while it is judged or copied.
    const pairs = await mapConcurrently(runs, async (each) => ({
      ...each,
      replaces: await this.production.records.getRun(each.name),
    }));
    const byPartition = new Map(pairs.map((each) => [each.name.partition, each]));
    const planner = new Planner(this.app, promoted.graph, promoted.dirs);
    const found = pMapIterable(
      planner.planEach([...byPartition.keys()], {}),
      ([partition, plan]) => this.judge(promoted, planner, plan, byPartition.get(partition) as RunPair),
      { concurrency: runsAtOnce },
    );
    for await (const candidates of found) this.candidates.push(...candidates);
  }

  private async judge(promoted: PromotedGraph, planner: Planner, plan: Plan, pair: RunPair): Promise<Candidate[]> {
    const { name, run, replaces } = pair;
    const counts = await loadCounts(this.app.records.blobs, run);
    const found = await mapConcurrently(promoted.graph.nodes, async (node): Promise<Candidate[]> => {
      const key = storeKeys.record(name, node);
      const own = await getTrimmed(this.app.records, key);
      const result = own?.value;
      if (own?.revision === borrowedRevision || isServedByProduction(node)) return [];
      if (!isCurrentRecord(result, run.id, node, counts)) return [];
      if (result.status === "failed" && node.check?.severity === "error")
        this.failedChecks.push(`${node.name} of ${runLabel(name)}`);
      const theirs = (await getTrimmed(this.production.records, key))?.value;
      const isChanged = !theirs || versionOf(theirs) !== versionOf(result);
      const obstacle =
        ownObstacle(promoted.graph, node, result, plan, replaces) ?? (await this.useOfBranch(node, result));
      const needs = obstacle ? [] : await needsOf(planner, name, node);
      return [{ name, promoted, replaces, node, run: run.id, rerun: result.rerun, isChanged, obstacle, needs }];
    });
    return found.flat();
  }

  /** Holds back whatever was made from a result that stays behind. Call it once all graphs are added. */
  holdBackDependents(): void {
    const needing = new Map<string, Candidate[]>();
    for (const candidate of this.candidates) for (const key of candidate.needs) pushTo(needing, key, candidate);
    const behind = this.candidates.filter(({ obstacle }) => obstacle);
    for (const { name, node, isChanged } of behind) {
      // Production has the same data as this result, which serves its dependents as well.
      if (!isChanged && !node.check) continue;
      for (const dependent of headKeysOf(name, node).flatMap(([key]) => needing.get(key) ?? [])) {
        if (dependent.obstacle) continue;
        dependent.obstacle = "input";
        behind.push(dependent);
      }
    }
  }

  private async useOfBranch(node: Node, result: NodeRecord): Promise<BranchUse | undefined> {
    const { store, blobs } = this.production.records;
    const uses = store.bucket(branchStateBucket, "foreign");
    for (const task of await tasksBehind(this.app, node, result)) {
      const use = await uses.get(useKeys.ofTask(this.branch.name, task));
      if (use) return JSON.parse(use.value);
    }
    const { fingerprint, started_at_ms = 0, terminated_at_ms } = result;
    const hasWritten = fingerprint?.writes !== undefined || (await loadTracedFiles(blobs, fingerprint))?.wrote;
    if (hasWritten || isDbtCall(node.params)) return "outside";
    if (node.params.operator === "sql") return undefined;
    this.writeTimes ??= uses.keys(useKeys.times(this.branch.name)).then((keys) => keys.map(lastKeyPart).map(Number));
    const isDuring = (ms: number): boolean => ms >= started_at_ms && ms <= terminated_at_ms;
    return (await this.writeTimes).some(isDuring) ? "wrote_state" : undefined;
  }
}

/** Returns the tasks that may have made a result. One that is reused or restored repeats an earlier task's. */
async function tasksBehind({ records }: AppContext, node: Node, result: NodeRecord): Promise<string[]> {
  const idOf = ({ batch, run_id }: NodeRecord): string => batch?.task_id ?? run_id;
  const tasks = [idOf(result)];
  // A task's id has the names of its time, so it is read from its result.
  for (let rerun = result.reused || result.restored ? result.rerun - 1 : -1; rerun >= 0; rerun--) {
    const earlier = await getTrimmed(records, storeKeys.result(resultId({ run: result.run, node: node.id, rerun })));
    if (earlier) tasks.push(idOf(earlier.value));
  }
  return tasks;
}

function ownObstacle(
  graph: Graph,
  node: Node,
  result: NodeRecord,
  plan: Plan,
  production: RunRecord | undefined,
): Obstacle | undefined {
  if (result.status !== "succeeded" && !isWarning(node, result)) return "unsuccessful";
  if (result.fingerprint?.provisional) return "provisional";
  // An asset must not reach readers ahead of a check that has yet to run on it.
  if (plan.has(node) || blockingChecksOf(node).some((check) => plan.has(check))) return "stale";
  const { vars = {} } = varsFor(graph, production);
  const used = Object.entries(result.fingerprint?.vars ?? {});
  return used.some(([name, value]) => fingerprintVar(vars[name]) !== value) ? "vars" : undefined;
}

const blockingChecksOf = ({ checks }: Node): Node[] => checks.filter(({ check }) => check?.severity === "error");

async function needsOf({ sources }: Planner, name: RunName, node: Node): Promise<string[]> {
  const needs = [...node.inputs, ...blockingChecksOf(node)].map((each) => storeKeys.record(name, each));
  for (const source of node.sources) {
    const [status, assetId] = [
      await sourceStatus(sources, source, name.partition),
      await sources.assetIdOf(source.asset),
    ];
    for (const partition of "partitions" in status ? status.partitions : [])
      needs.push(storeKeys.asset(assetId, partition));
  }
  return needs;
}
