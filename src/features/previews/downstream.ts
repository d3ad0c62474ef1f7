// Predicts which other runs a change starts or unblocks through their sources. It must agree with
// `engine/scheduler/source-wait.ts` and `features/triggers/source-trigger.ts`.

import type { Node } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcomeIn, rerunScope } from "../../core/runs/reruns.js";
import { RunView } from "../../core/runs/run-view.js";
import { targetNames } from "../../core/runs/selection.js";
import { StoreError } from "../../storage/contract/errors.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import type { AppContext, HashedGraph } from "../context.js";
import { readRun } from "../runs/find.js";
import { newRun } from "../runs/operation.js";
import { type Planner, publishedPlanners } from "../staleness/planner.js";
import {
  changedSource,
  hasRequired,
  isTriggeredBy,
  isWithinCatchup,
  mayRefresh,
  mayTrigger,
} from "../triggers/refresh.js";
import { readySources } from "../triggers/source-status.js";
import { type AssetPrediction, isFuture, needsSources, Predictor, predictAssets, viewAfter } from "./predictor.js";
import { AssetReaders } from "./readers.js";

type Reaction = "goes_on" | "triggered" | "refreshed";

export interface Downstream {
  /** The nearest of the affected runs. */
  readonly runs: readonly (RunName & { readonly how: Reaction })[];
  readonly total: number;
  /** False if the search stopped early, so that there may be more than `total`. */
  readonly is_whole: boolean;
}

const runsListed = 100;
/** How many runs are examined. A correction may reach years of history, for which a dialog cannot wait. */
const examinedMax = 2000;

interface RunReaction {
  readonly how: Reaction;
  readonly prediction: AssetPrediction;
}

class DownstreamSearch {
  readonly predictor: Predictor;
  /** The prediction without the change. */
  private readonly unchanged: Predictor;
  private readonly planners = new Map<string, Promise<Planner | undefined>>();

  constructor(
    private readonly app: AppContext,
    private readonly readers: AssetReaders,
  ) {
    this.predictor = new Predictor(app);
    this.unchanged = new Predictor(app);
  }

  /** Predicts what a run does, given all the changes that are assumed so far. */
  async reactionOf(name: RunName): Promise<RunReaction | undefined> {
    const run = await this.app.records.getRun(name);
    const followed = this.readers.followed.get(name.graph);
    let reaction: RunReaction | undefined;
    if (followed && isWithinCatchup(followed.graph, name.partition, this.app.platform.clock.now())) {
      if (mayTrigger(followed.graph, run)) reaction = await this.triggered(followed, name);
      else if (mayRefresh(followed.graph, run)) reaction = await this.refreshed(followed, name);
    }
    return reaction ?? (run?.state === "active" ? this.unblocked(name) : undefined);
  }

  private async unblocked(name: RunName): Promise<RunReaction | undefined> {
    const view = await readRun(this.app, name);
    if (!view) return undefined;
    const [{ predicted }, before] = [await this.predictor.predictRun(view), await this.unchanged.predictRun(view)];
    const isNew = (node: Node): boolean => !before.predicted.tasks.has(node);
    return [...predicted.tasks].some(isNew)
      ? { how: "goes_on", prediction: predictAssets(view, predicted, isNew) }
      : undefined;
  }

  private async triggered(followed: HashedGraph, name: RunName): Promise<RunReaction | undefined> {
    const [{ app }, { graph }, { partition }] = [this, followed, name];
    if (graph.keying && !(await this.readers.keysOf(graph, timeOf(partition))).has(partitionKeyOf(partition) ?? ""))
      return undefined;
    if (!isTriggeredBy(graph, await readySources(this.predictor.reader(graph), partition))) return undefined;
    const partial = await readRun(app, name);
    const view = partial
      ? await viewAfter(app, partial, { graph, fields: { state: "active", only: undefined }, raise: [] })
      : new RunView(name, { value: newRun(app, followed, partition), revision: 0 }, new Map(), graph);
    return this.predict("triggered", view);
  }

  private async refreshed(followed: HashedGraph, name: RunName): Promise<RunReaction | undefined> {
    const [{ app }, { graph }] = [this, followed];
    const reader = this.predictor.reader(graph);
    const [ready, view] = [await readySources(reader, name.partition), await readRun(app, name)];
    if (!view) return undefined;
    const changed = await changedSource(app, reader, name, view.run, ready);
    const changes = (source: string): boolean =>
      source === changed || Boolean(ready.get(source)?.records.some(isFuture));
    const readers = graph.nodes.filter(
      (node) => hasRequired(node, ready) && node.sources.some((each) => changes(each.name)),
    );
    // A task that has read the old value is rerun once its run has finished.
    const hasRead = (node: Node): boolean => {
      const own = view.graph.byId.get(node.id);
      return own !== undefined && own.sources.length > 0 && !needsSources(view, own);
    };
    if (changed === undefined && !readers.some(hasRead)) return undefined;
    const stale = await (await this.plannerOf(followed))?.plan(name.partition, { only: targetNames(graph, view.run) });
    const stays = keepsOutcomeIn(view);
    const reruns = readers.flatMap((node) => (stays(node) ? [] : [...rerunScope(node, true, stays)]));
    const raise = [...new Set([...reruns, ...(stale?.keys() ?? [])].map((node) => node.id))];
    if (raise.length === 0) return undefined;
    return this.predict("refreshed", await viewAfter(app, view, { graph, fields: { state: "active" }, raise }));
  }

  private async predict(how: Reaction, view: RunView): Promise<RunReaction> {
    const { predicted } = await this.predictor.predictRun(view);
    return { how, prediction: predictAssets(view, predicted, () => true) };
  }

  private plannerOf(definition: HashedGraph): Promise<Planner | undefined> {
    return getOrCreate(this.planners, definition.hash, async () => (await publishedPlanners(this.app, definition))?.());
  }
}

const unlessInvalid = (error: unknown): Promise<undefined> | undefined =>
  error instanceof UserError && !(error instanceof StoreError) ? undefined : Promise.reject(error);

/** Returns the runs that the changes would start or unblock, assuming that every task succeeds with a new result. */
export async function downstreamOf(app: AppContext, changed: readonly AssetPrediction[]): Promise<Downstream> {
  if (changed.every(({ changedAssets }) => changedAssets.length === 0)) return { runs: [], total: 0, is_whole: true };
  const readers = await AssetReaders.of(app);
  const search = new DownstreamSearch(app, readers);
  for (const each of changed) search.predictor.assume(each);
  const own = new Set(changed.map(storeKeys.run));
  const found = new Map<string, RunReaction>();
  let examined = 0;
  for (let round = changed; round.length > 0 && examined <= examinedMax; ) {
    const reached = new Map<string, RunName>();
    for (const { changedAssets, partition } of round)
      for (const asset of changedAssets)
        for await (const name of readers.reading(asset, partition)) reached.set(storeKeys.run(name), name);
    const next: AssetPrediction[] = [];
    for (const [key, name] of [...reached].sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (own.has(key)) continue;
      if (++examined > examinedMax) break;
      // A daemon skips a run that cannot be read or planned, and such a run must not block a change upstream.
      const reaction = await search.reactionOf(name).catch(unlessInvalid);
      if (!reaction) continue;
      // A run is examined again for each source that changes, and passes on each asset only once.
      const passedOn = new Set(found.get(key)?.prediction.changedAssets);
      const { prediction } = reaction;
      found.set(key, reaction);
      search.predictor.assume(prediction);
      next.push({ ...prediction, changedAssets: prediction.changedAssets.filter((asset) => !passedOn.has(asset)) });
    }
    round = next;
  }
  const runs = [...found.values()].map(({ how, prediction: { graph, partition } }) => ({ graph, partition, how }));
  return { runs: runs.slice(0, runsListed), total: runs.length, is_whole: examined <= examinedMax };
}
