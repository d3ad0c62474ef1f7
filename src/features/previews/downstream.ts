// Predicts which other runs a change starts or unblocks through their sources. It must agree with
// `engine/scheduler/source-wait.ts` and `features/triggers/source-trigger.ts`.

import type { Node } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { backfillAction } from "../../core/runs/backfill.js";
import { keepsOutcomeIn, rerunScope } from "../../core/runs/reruns.js";
import { RunView } from "../../core/runs/run-view.js";
import { StoreError } from "../../storage/store.js";
import { UserError } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { publishedDirs } from "../publishing/directories.js";
import { readRun } from "../runs/find.js";
import { newRun } from "../runs/operation.js";
import { Planner } from "../staleness/planner.js";
import { changedSource, isWithinCatchup, readySources } from "../triggers/changed-sources.js";
import { type Foreseen, isFuture, needsSources, Predictor, predictAssets } from "./predictor.js";
import { AssetReaders, type FollowedGraph } from "./readers.js";
import { viewAfter } from "./view-after.js";

type Reaction = "goes_on" | "triggered" | "refreshed";

export interface Downstream {
  /** The nearest of the affected runs. */
  readonly runs: readonly (RunName & { readonly how: Reaction })[];
  readonly total: number;
  /** False if the search stopped early, so that there may be more than `total`. */
  readonly is_whole: boolean;
}

const runsListed = 100;
/** How many runs are examined. A correction may reach years of history, and a dialog cannot wait for all of that. */
const examinedMax = 2000;

interface RunReaction {
  readonly how: Reaction;
  readonly prediction: Foreseen;
}

class DownstreamSearch {
  readonly predictor: Predictor;
  /** The prediction without the change. */
  private readonly unchanged: Predictor;
  private readonly planners = new Map<string, Planner | undefined>();

  constructor(
    private readonly app: AppContext,
    private readonly readers: AssetReaders,
  ) {
    this.predictor = new Predictor(app);
    this.unchanged = new Predictor(app);
  }

  /** Predicts what a run does, given all the changes that are assumed so far. */
  async reactionOf(name: RunName): Promise<RunReaction | undefined> {
    const run = (await this.app.records.runs.get(storeKeys.run(name)))?.value;
    const followed = this.readers.followed.get(name.graph);
    const isFollowed = followed && isWithinCatchup(followed.graph, name.partition, this.app.platform.clock.now());
    const step = isFollowed ? await this.followingSources(followed, name, run) : undefined;
    return step ?? (run?.state === "active" ? this.unblocked(name) : undefined);
  }

  private async unblocked(name: RunName): Promise<RunReaction | undefined> {
    const view = await readRun(this.app, name);
    if (!view) return undefined;
    const [{ forecast }, before] = [await this.predictor.forecast(view), await this.unchanged.forecast(view)];
    const isNew = (node: Node): boolean => !before.forecast.tasks.has(node);
    return [...forecast.tasks].some(isNew)
      ? { how: "goes_on", prediction: predictAssets(view, forecast, isNew) }
      : undefined;
  }

  private async followingSources(
    followed: FollowedGraph,
    name: RunName,
    run: RunRecord | undefined,
  ): Promise<RunReaction | undefined> {
    const { graph } = followed;
    if (graph.trigger && (!run || backfillAction({}, run) === "finish")) return this.triggered(followed, name);
    const mayRefresh = graph.refresh && run && run.state !== "expired" && run.state !== "cancelled";
    return mayRefresh ? this.refreshed(followed, name) : undefined;
  }

  private async triggered(followed: FollowedGraph, name: RunName): Promise<RunReaction | undefined> {
    const [{ app }, { graph }, { partition }] = [this, followed, name];
    if (graph.keying && !(await this.readers.keysOf(graph, timeOf(partition))).has(partitionKeyOf(partition) ?? ""))
      return undefined;
    if ((await readySources(this.predictor.reader(graph), partition)).size < graph.sources.length) return undefined;
    const partial = await readRun(app, name);
    const view = partial
      ? await viewAfter(app, partial, { graph, fields: { state: "active", only: undefined }, raise: [] })
      : new RunView(name, { value: newRun(app, followed, partition), revision: 0 }, new Map(), graph);
    return this.step("triggered", view);
  }

  private async refreshed(followed: FollowedGraph, name: RunName): Promise<RunReaction | undefined> {
    const [{ app }, { graph }] = [this, followed];
    const reader = this.predictor.reader(graph);
    const [ready, view] = [await readySources(reader, name.partition), await readRun(app, name)];
    if (!view) return undefined;
    const changedName = await changedSource(app, reader, name, view.run, ready);
    const changes = (source: string): boolean =>
      source === changedName || Boolean(ready.get(source)?.records.some(isFuture));
    const readers = graph.nodes.filter(
      ({ sources }) => sources.every((each) => ready.has(each.name)) && sources.some((each) => changes(each.name)),
    );
    // A task that has read the old value is rerun once its run has finished.
    const hasRead = (node: Node): boolean => {
      const own = view.graph.byName.get(node.name);
      return own !== undefined && own.sources.length > 0 && !needsSources(view, own);
    };
    if (changedName === undefined && !readers.some(hasRead)) return undefined;
    const stale = await (await this.plannerOf(followed))?.plan(name.partition, { only: view.run.only });
    const stays = keepsOutcomeIn(view);
    const reruns = readers.flatMap((node) => (stays(node) ? [] : [...rerunScope(node, true, stays)]));
    const raise = [...new Set([...reruns, ...(stale?.keys() ?? [])].map((node) => node.name))];
    if (raise.length === 0) return undefined;
    return this.step("refreshed", await viewAfter(app, view, { graph, fields: { state: "active" }, raise }));
  }

  private async step(how: Reaction, view: RunView): Promise<RunReaction> {
    const { forecast } = await this.predictor.forecast(view);
    return { how, prediction: predictAssets(view, forecast, () => true) };
  }

  private async plannerOf({ graph, hash }: FollowedGraph): Promise<Planner | undefined> {
    if (!this.planners.has(hash)) {
      const dirs = await publishedDirs(this.app, graph, hash);
      this.planners.set(hash, dirs && new Planner(this.app, graph, dirs));
    }
    return this.planners.get(hash);
  }
}

/** Ignores a run that cannot be read or planned. A daemon skips it too, and it must not block a change upstream. */
const unlessInvalid = (error: unknown): Promise<undefined> | undefined =>
  error instanceof UserError && !(error instanceof StoreError) ? undefined : Promise.reject(error);

/** Returns the runs that the changes would start or unblock, assuming that every task succeeds with a new result. */
export async function downstreamOf(app: AppContext, changed: readonly Foreseen[]): Promise<Downstream> {
  if (changed.every(({ changedAssets: news }) => news.length === 0)) return { runs: [], total: 0, is_whole: true };
  const readers = await AssetReaders.of(app);
  const search = new DownstreamSearch(app, readers);
  for (const each of changed) search.predictor.assume(each);
  const own = new Set(changed.map(storeKeys.run));
  const found = new Map<string, RunReaction>();
  let examined = 0;
  for (let round = changed; round.length > 0 && examined <= examinedMax; ) {
    const reached = new Map<string, RunName>();
    for (const { changedAssets: news, partition } of round)
      for (const asset of news)
        for await (const name of readers.reading(asset, partition)) reached.set(storeKeys.run(name), name);
    const next: Foreseen[] = [];
    for (const [key, name] of [...reached].sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (own.has(key)) continue;
      if (++examined > examinedMax) break;
      const step = await search.reactionOf(name).catch(unlessInvalid);
      if (!step) continue;
      // A run is examined again for each source that changes, and passes on only the assets that it has not yet.
      const passedOn = new Set(found.get(key)?.prediction.changedAssets);
      found.set(key, step);
      search.predictor.assume(step.prediction);
      next.push({
        ...step.prediction,
        changedAssets: step.prediction.changedAssets.filter((asset) => !passedOn.has(asset)),
      });
    }
    round = next;
  }
  const runs = [...found.values()].map(({ how, prediction: { graph, partition } }) => ({ graph, partition, how }));
  return { runs: runs.slice(0, runsListed), total: runs.length, is_whole: examined <= examinedMax };
}
