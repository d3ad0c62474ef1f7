// Promotes a branch: publishes its definitions and adopts its results, in one step and without running anything.

import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { Head, RunName } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { nextHead } from "../../core/runs/heads.js";
import { ulid } from "../../core/runs/ids.js";
import { keysAt, recordKeys } from "../../engine/sources/partition-keys.js";
import type { Change } from "../../storage/promotions/changes.js";
import { Draft } from "../../storage/promotions/draft.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { groupBy, pushTo } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import { someOf } from "../../util/text.js";
import { userOfBranch } from "../branches/delete.js";
import { findBranch, onBranch, useBranch } from "../branches/open.js";
import { type BranchRun, branchRuns, headKeysOf } from "../branches/results.js";
import type { AppContext } from "../context.js";
import { changedSincePreview, type Previewed, previewOf } from "../previews/preview.js";
import type { PublishOptions } from "../publishing/publish.js";
import { findPublished, publishedDirs } from "../publishing/published.js";
import { newRun, putRequestRecord } from "../runs/operation.js";
import { Adoption, type Candidate, type Obstacle, runsAtOnce } from "./adoption.js";
import { copyLogs, type LogCopy, ResultCopier } from "./copies.js";
import { decide, ignoringPause, lastPromotionRevision } from "./decide.js";
import { type GraphChange, publishBranch } from "./definitions.js";
import { type RepeatedTask, repeatedTasks } from "./repeats.js";
import { runChange } from "./run-change.js";

export type PromoteOptions = Pick<PublishOptions, "force" | "takeAssets"> & Previewed;

export interface LeftBehind {
  readonly reason: Obstacle;
  readonly results: number;
  /** As `GRAPH.NODE`. */
  readonly nodes: readonly string[];
}

/** What a promotion does. */
export interface PromotionEffect {
  readonly branch: string;
  readonly graphs: readonly GraphChange[];
  /** How many results it adopts, and in how many runs. */
  readonly adopted: number;
  readonly runs: number;
  readonly not_adopted: readonly LeftBehind[];
  readonly repeats: readonly RepeatedTask[];
  readonly preview: string;
}

export const activeRunError = (name: RunName): UserError =>
  new UserError(`${runLabel(name)} is active in production; let it end, or cancel it first`);

/** Judges all of a branch's results by the definitions that `draft` has. @throws UserError if a check has failed. */
async function judgeResults(app: AppContext, draft: AppContext, name: string, id: string): Promise<Candidate[]> {
  const byGraph = new Map<string, BranchRun[]>();
  for await (const run of branchRuns(app.records, { id })) pushTo(byGraph, run.name.graph, run);
  const adoption = new Adoption(app, { name, id });
  for (const [graph, runs] of byGraph) {
    const published = await findPublished(draft, graph);
    const dirs = published && (await publishedDirs(draft, published.graph, published.hash));
    if (published && dirs) await adoption.add({ ...published, dirs }, runs);
  }
  if (adoption.failedChecks.length > 0)
    throw new UserError(
      `the ${adoption.failedChecks.length > 1 ? "checks" : "check"} ${someOf(adoption.failedChecks.sort())} failed on the branch; fix that, and run the branch again`,
    );
  adoption.holdBackDependents();
  return adoption.candidates;
}

/** Adds the partition keys of some runs to production's lists. */
async function carryKeys({ records }: AppContext, branch: AppContext, runs: readonly RunName[]): Promise<void> {
  const periods = groupBy(runs, ({ graph, partition }) => `${graph} ${timeOf(partition)}`);
  await mapConcurrently([...periods.values()] as [RunName, ...RunName[]][], async (period) => {
    const keys = period.flatMap(({ partition }) => partitionKeyOf(partition) ?? []);
    if (keys.length === 0) return;
    const [graph, time] = [period[0].graph, timeOf(period[0].partition)];
    // If production has no keys for the period, a source over all of them must see the branch's list.
    const own = (await keysAt(records, graph, time)) ? undefined : await keysAt(branch.records, graph, time);
    if (own) await recordKeys(records, graph, time, own);
    await recordKeys(records, graph, time, { keys, whole: false });
  });
}

async function planPromotion(app: AppContext, name: string, options: PromoteOptions) {
  const stored = await findBranch(app, name);
  const { id, state } = stored.value;
  if (state === "promoted") throw new UserError(`the branch ${name} has been promoted already`);
  const branch = onBranch(app, { name, id });
  const user = await userOfBranch(branch, false);
  if (user) throw new UserError(`${user} is running on the branch ${name}; let it end first`);

  const draft = new Draft();
  const drafting = { ...app, records: app.records.beneath(draft.wrap) };
  const graphs = await publishBranch(drafting, branch, stored.value, options);
  const candidates = await judgeResults(app, drafting, name, id);
  const adopted = candidates.filter(({ obstacle }) => !obstacle);
  const byRun = [...groupBy(adopted, (each) => runLabel(each.name)).values()] as [Candidate, ...Candidate[]][];
  for (const [{ name: run, replaces }] of byRun) if (replaces?.state === "active") throw activeRunError(run);
  await carryKeys(
    drafting,
    branch,
    byRun.map(([first]) => first.name),
  );

  const left = [...groupBy(candidates, ({ obstacle }) => obstacle)].flatMap(([reason, some]): LeftBehind[] => {
    const nodes = [...new Set(some.map(({ name: { graph }, node }) => `${graph}.${node.name}`))];
    return reason ? [{ reason, results: some.length, nodes }] : [];
  });
  const effect: PromotionEffect = {
    branch: name,
    graphs,
    adopted: adopted.length,
    runs: byRun.length,
    not_adopted: left,
    repeats: await repeatedTasks(app, adopted),
    preview: previewOf(
      graphs,
      adopted.map(({ run, node, rerun }) => [run, node.id, rerun]),
    ),
  };
  return { stored, branch, draft, byRun, effect };
}

/** Returns what `promote` would do, without changing anything. @throws UserError if it would be refused. */
export const promotionEffect = async (
  app: AppContext,
  name: string,
  options: PromoteOptions,
): Promise<PromotionEffect> => (await planPromotion(app, name, options)).effect;

/** How many results of a run are copied at once. */
const nodesAtOnce = 4;

/** Returns the change that adopts some results of one run. @throws UserError */
async function adoptInto(
  app: AppContext,
  branch: AppContext,
  copier: ResultCopier,
  candidates: readonly [Candidate, ...Candidate[]],
  request: string,
): Promise<Change> {
  const [{ name, promoted, replaces: present }] = candidates;
  const base = present && present.state !== "expired" ? present : newRun(app, promoted, name.partition);
  const run = { ...base, item: (await branch.records.getRun(name))?.item };
  const results = await mapConcurrently(
    candidates,
    async ({ node, run: from, rerun }) => {
      const heads: [string, Head][] = [];
      for (const [key] of headKeysOf(name, node)) {
        const [own, old] = await Promise.all([branch.records.outcomes.read(key), app.records.outcomes.read(key)]);
        if (own?.run !== from || own.rerun !== rerun) throw new UserError(changedSincePreview("the branch"));
        heads.push([key, nextHead(key, old?.run === run.id ? old : undefined, await copier.into(run, own))]);
      }
      return { node, heads };
    },
    nodesAtOnce,
  );
  return runChange(app, { name, stored: present, run, definition: promoted }, results, { kind: "promote", request });
}

/** Promotes a branch. @throws UserError if it is refused, and then nothing has changed. */
export async function promote(app: AppContext, name: string, options: PromoteOptions): Promise<PromotionEffect> {
  const { records, platform } = app;
  for (;;) {
    const after = await lastPromotionRevision(app);
    const { value } = await findBranch(app, name);
    if (value.state === "open")
      await useBranch(app, { name, id: value.id }, (record) => ({ ...record, promoting_at_ms: platform.clock.now() }));
    const { stored, branch, draft, byRun, effect } = await planPromotion(app, name, options);
    if (options.preview !== undefined && options.preview !== effect.preview)
      throw new UserError(changedSincePreview("the branch or production"));
    const [id, copier] = [ulid(platform.clock.now(), platform.random), new ResultCopier(app)];
    const logs: LogCopy[] = [];
    const prepare = async (candidates: (typeof byRun)[number]): Promise<Change> => {
      const change = await adoptInto(app, branch, copier, candidates, id);
      const { run = "", nodes = [] } = change.results ?? {};
      for (const [at, from] of candidates.entries())
        logs.push([from.node.id, from, { run, rerun: nodes[at]?.rerun ?? 0 }]);
      return change;
    };
    async function* changes(): AsyncGenerator<Change> {
      yield* draft.changes.map(ignoringPause);
      for (let at = 0; at < byRun.length; at += runsAtOnce)
        yield* await mapConcurrently(byRun.slice(at, at + runsAtOnce), prepare);
    }
    if (!(await decide(app, { id, after, branch: stored, state: "promoted", changes: changes() }))) continue;
    // Nothing depends on these, so a crash may skip them.
    await mapConcurrently(logs, (log) => copyLogs(records, ...log));
    await putRequestRecord(app, id, { kind: "promote", branch: name }, { kind: "applied" });
    return effect;
  }
}
