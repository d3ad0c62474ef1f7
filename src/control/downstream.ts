// Predicts which other runs a change starts or unblocks through their sources. It must agree with
// `scheduler/source-wait.ts` and `daemon/following.ts`.
import { backfillAction } from "../model/backfill.js";
import { UserError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import { keyOf, timeOf } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import type { RunName, RunRecord } from "../model/records.js";
import { rerunScope, staysIn } from "../model/reruns.js";
import { RunView } from "../model/run-view.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { readRun } from "./find.js";
import { isInReach, movedSource, readySources } from "./moved-sources.js";
import { type Foreseen, foreseenIn, isToCome, needsSources, Outlook } from "./outlook.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { type Followed, Readers } from "./readers.js";
import { newRun } from "./verb.js";
import { viewAfter } from "./view-after.js";

type How = "goes_on" | "triggered" | "refreshed";

export interface Downstream {
  /** The nearest of the affected runs. */
  readonly runs: readonly (RunName & { readonly how: How })[];
  readonly total: number;
  /** False if the search stopped early, so that there may be more than `total`. */
  readonly is_whole: boolean;
}

const runsNamed = 100;
/** How many runs are examined. A correction may reach years of history, and a dialog cannot wait for all of that. */
const looksMax = 2000;

interface Step {
  readonly how: How;
  readonly foreseen: Foreseen;
}

class Search {
  readonly outlook: Outlook;
  /** The prediction without the change. */
  private readonly anyway: Outlook;
  private readonly planners = new Map<string, Planner | undefined>();

  constructor(
    private readonly control: Control,
    private readonly readers: Readers,
  ) {
    this.outlook = new Outlook(control);
    this.anyway = new Outlook(control);
  }

  /** Predicts what a run does, given all the changes that are assumed so far. */
  async stepOf(name: RunName): Promise<Step | undefined> {
    const run = (await this.control.records.runs.get(keys.run(name)))?.value;
    const followed = this.readers.followed.get(name.graph);
    const isFollowed = followed && isInReach(followed.graph, name.partition, this.control.world.clock.now());
    const step = isFollowed ? await this.following(followed, name, run) : undefined;
    return step ?? (run?.state === "active" ? this.goingOn(name) : undefined);
  }

  private async goingOn(name: RunName): Promise<Step | undefined> {
    const view = await readRun(this.control, name);
    if (!view) return undefined;
    const [{ forecast }, before] = [await this.outlook.forecast(view), await this.anyway.forecast(view)];
    const isNews = (node: Node): boolean => !before.forecast.tasks.has(node);
    return [...forecast.tasks].some(isNews)
      ? { how: "goes_on", foreseen: foreseenIn(view, forecast, isNews) }
      : undefined;
  }

  private async following(followed: Followed, name: RunName, run: RunRecord | undefined): Promise<Step | undefined> {
    const { graph } = followed;
    if (graph.trigger && (!run || backfillAction({}, run) === "finish")) return this.triggered(followed, name);
    const mayRefresh = graph.refresh && run && run.state !== "expired" && run.state !== "cancelled";
    return mayRefresh ? this.refreshed(followed, name) : undefined;
  }

  private async triggered(followed: Followed, name: RunName): Promise<Step | undefined> {
    const [{ control }, { graph }, { partition }] = [this, followed, name];
    if (graph.keying && !(await this.readers.keysOf(graph, timeOf(partition))).has(keyOf(partition) ?? ""))
      return undefined;
    if ((await readySources(this.outlook.reader(graph), partition)).size < graph.sources.length) return undefined;
    const partial = await readRun(control, name);
    const view = partial
      ? await viewAfter(control, partial, { graph, fields: { state: "active", only: undefined }, raise: [] })
      : new RunView(name, { value: newRun(control, followed, partition), revision: 0 }, new Map(), graph);
    return this.step("triggered", view);
  }

  private async refreshed(followed: Followed, name: RunName): Promise<Step | undefined> {
    const [{ control }, { graph }] = [this, followed];
    const reader = this.outlook.reader(graph);
    const [ready, view] = [await readySources(reader, name.partition), await readRun(control, name)];
    if (!view) return undefined;
    const moved = await movedSource(control, reader, name, view.run, ready);
    const changes = (source: string): boolean => source === moved || Boolean(ready.get(source)?.records.some(isToCome));
    const readers = graph.nodes.filter(
      ({ sources }) => sources.every((each) => ready.has(each.name)) && sources.some((each) => changes(each.name)),
    );
    // A task that has read the old value is rerun once its run has finished.
    const isAtWork = (node: Node): boolean => {
      const own = view.graph.byName.get(node.name);
      return own !== undefined && own.sources.length > 0 && !needsSources(view, own);
    };
    if (moved === undefined && !readers.some(isAtWork)) return undefined;
    const stale = await (await this.plannerOf(followed))?.plan(name.partition, { only: view.run.only });
    const stays = staysIn(view);
    const remade = readers.flatMap((node) => (stays(node) ? [] : [...rerunScope(node, true, stays)]));
    const raise = [...new Set([...remade, ...(stale?.keys() ?? [])].map((node) => node.name))];
    if (raise.length === 0) return undefined;
    return this.step("refreshed", await viewAfter(control, view, { graph, fields: { state: "active" }, raise }));
  }

  private async step(how: How, view: RunView): Promise<Step> {
    const { forecast } = await this.outlook.forecast(view);
    return { how, foreseen: foreseenIn(view, forecast, () => true) };
  }

  private async plannerOf({ graph, hash }: Followed): Promise<Planner | undefined> {
    if (!this.planners.has(hash)) {
      const places = await publishedPlaces(this.control, graph, hash);
      this.planners.set(hash, places && new Planner(this.control, graph, places));
    }
    return this.planners.get(hash);
  }
}

/** Ignores a run that cannot be read or planned. A daemon skips it too, and it must not block a change upstream. */
const unlessFaulty = (error: unknown): Promise<undefined> | undefined =>
  error instanceof UserError && !(error instanceof StoreError) ? undefined : Promise.reject(error);

/** Returns the runs that the changes would start or unblock, assuming that every task succeeds with a new result. */
export async function downstreamOf(control: Control, changed: readonly Foreseen[]): Promise<Downstream> {
  if (changed.every(({ news }) => news.length === 0)) return { runs: [], total: 0, is_whole: true };
  const readers = await Readers.of(control);
  const search = new Search(control, readers);
  for (const each of changed) search.outlook.suppose(each);
  const own = new Set(changed.map(keys.run));
  const found = new Map<string, Step>();
  let looks = 0;
  for (let round = changed; round.length > 0 && looks <= looksMax; ) {
    const reached = new Map<string, RunName>();
    for (const { news, partition } of round)
      for (const asset of news)
        for await (const name of readers.reading(asset, partition)) reached.set(keys.run(name), name);
    const next: Foreseen[] = [];
    for (const [key, name] of [...reached].sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (own.has(key)) continue;
      if (++looks > looksMax) break;
      const step = await search.stepOf(name).catch(unlessFaulty);
      if (!step) continue;
      // A run is examined again for each source that changes, and passes on only the assets that it has not yet.
      const told = new Set(found.get(key)?.foreseen.news);
      found.set(key, step);
      search.outlook.suppose(step.foreseen);
      next.push({ ...step.foreseen, news: step.foreseen.news.filter((asset) => !told.has(asset)) });
    }
    round = next;
  }
  const runs = [...found.values()].map(({ how, foreseen: { graph, partition } }) => ({ graph, partition, how }));
  return { runs: runs.slice(0, runsNamed), total: runs.length, is_whole: looks <= looksMax };
}
