// Plans the requested partitions together with the runs upstream and downstream of them, producers first.

import {
  type AssetSource,
  consumersOfNode,
  inOrder,
  isHandler,
  type Node,
  nodeNamed,
  withUpstreams,
} from "../../core/graph/graph.js";
import { timeOf } from "../../core/partitions/partition-keys.js";
import { followsLatest } from "../../core/partitions/windows.js";
import type { Directories } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import type { Selection } from "../../core/runs/selection.js";
import type { RunRef } from "../../core/runs/task.js";
import { isChange, type SourceFacts, type StaleCause } from "../../core/staleness/staleness.js";
import { blockingChecks } from "../../engine/sources/source-partition.js";
import { components } from "../../util/collections/components.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import type { AppContext, HashedGraph } from "../context.js";
import { type Plan, Planner } from "../staleness/planner.js";
import { changedSource, isFollowed, isWithinCatchup, mayRefresh } from "../triggers/refresh.js";
import { readySources } from "../triggers/source-status.js";
import { type LinkedGraph, LinkedGraphs } from "./graphs.js";
import { allKeyLists, type KeyListUse, keyListsAbove } from "./key-lists.js";
import type { Obstacle } from "./obstacles.js";
import { type Link, type LinkedRun, Scope } from "./scope.js";

export interface CrossGraphRequest extends Selection {
  readonly upstream?: boolean;
  readonly downstream?: boolean;
  /** The graphs whose list of partition keys this command has remade already, by name. */
  readonly relisted?: ReadonlySet<string>;
}

export interface PlannedNode {
  readonly cause: StaleCause;
  /** Names the first node on the way that has a cause of its own, and gives that cause. */
  readonly root: string;
  /** False if the node keeps its result should its inputs come out the same. */
  readonly isCertain: boolean;
  /** True if its version stays the same should its data come out the same. */
  readonly mayCutOff: boolean;
}

/** The work planned for one run. */
export interface Step {
  readonly run: LinkedRun;
  /** The nodes that will run, upstreams first. */
  readonly nodes: ReadonlyMap<Node, PlannedNode>;
  /** The targets to request, or undefined for the whole graph. */
  readonly only: readonly string[] | undefined;
  /** The partitions that those nodes read, and that other steps remake or check. */
  readonly awaits: readonly Link[];
  /** True if a daemon takes the step by itself once the needed nodes have run. */
  readonly isAutomatic: boolean;
  readonly obstacle: Obstacle | undefined;
}

/** Steps that start together. There are several only if their runs read each other. */
export interface StepGroup {
  readonly steps: readonly Step[];
  /** How often the steps must be requested in turn until each has seen what the others remake. */
  readonly passes: number;
}

export interface CrossGraphPlan {
  /** Each group comes after those that it reads. Every requested partition has a step, even with nothing to run. */
  readonly groups: readonly StepGroup[];
  readonly file: LinkedGraph;
  /** The latest period of each graph, for `Planner.upTo`. */
  readonly latest: ReadonlyMap<LinkedGraph, string>;
  /** What could not be checked, or blocks a step. */
  readonly obstacles: ReadonlySet<Obstacle>;
  /** The names of the graphs whose list of partition keys the plan remakes. It covers the keys that they have now. */
  readonly rekeyed: readonly string[];
  /** The same for the graphs downstream of such a list, whose runs it leaves to a second plan. */
  readonly rekeyedBelow: readonly string[];
}

/** A planner that knows which sources the earlier steps remake. */
class StepPlanner extends Planner {
  due: ReadonlyMap<AssetSource, PlannedNode> = new Map();

  override async sourceFacts(source: AssetSource, run: RunRef): Promise<SourceFacts | undefined> {
    const due = this.due.get(source);
    return due ? { name: source.name, version: undefined, describe: () => due.root } : super.sourceFacts(source, run);
  }
}

type Links = ReadonlyMap<AssetSource, readonly Link[]>;

/** The causes that a change upstream leaves behind if the command that followed it was interrupted or failed. */
const leftBehind: readonly StaleCause["kind"][] = ["source", "input", "missing", "failed", "cancelled"];

const byName = ({ name: a }: LinkedRun, { name: b }: LinkedRun): number =>
  (a.graph === b.graph ? a.partition < b.partition : a.graph < b.graph) ? -1 : 1;

class StepFinder {
  readonly latest = new Map<LinkedGraph, string>();
  private readonly steps = new Map<LinkedRun, Step>();
  private readonly planners = new Map<LinkedGraph, StepPlanner>();

  constructor(
    private readonly app: AppContext,
    private readonly scope: Scope,
    private readonly request: CrossGraphRequest,
  ) {}

  async groups(): Promise<StepGroup[]> {
    const links = new Map<LinkedRun, Links>();
    for (const run of this.scope.runs.sort(byName)) {
      const own = new Map<AssetSource, Link[]>();
      for (const source of run.linked.graph.sources) own.set(source, await this.scope.linksOf(run, source));
      links.set(run, own);
      const time = timeOf(run.name.partition);
      if (time > (this.latest.get(run.linked) ?? "")) this.latest.set(run.linked, time);
    }
    const read = (run: LinkedRun): LinkedRun[] => [...(links.get(run)?.values() ?? [])].flat().map((link) => link.run);
    const groups: StepGroup[] = [];
    for (const runs of components(inGraphOrder([...links.keys()], read), read)) {
      let passes = 0;
      for (let isGrowing = true; isGrowing; passes++) {
        const before = this.sizeOf(runs);
        for (const run of runs) this.steps.set(run, await this.stepOf(run, links.get(run) ?? new Map()));
        isGrowing = runs.length > 1 && this.sizeOf(runs) > before;
      }
      const steps = runs
        .flatMap((run) => this.steps.get(run) ?? [])
        .filter(({ run, nodes }) => run.isAsked || nodes.size > 0);
      if (steps.length > 0) groups.push({ steps, passes: steps.length > 1 ? passes : 1 });
    }
    return groups;
  }

  /** Counts what is known of some runs. Planning them again can only add to it. */
  private sizeOf(runs: readonly LinkedRun[]): number {
    const steps = runs.flatMap((run) => this.steps.get(run) ?? []);
    return steps.reduce((sum, { nodes, obstacle }) => sum + nodes.size + (obstacle ? 1 : 0), 0);
  }

  private async stepOf(run: LinkedRun, links: Links): Promise<Step> {
    const { scope, request } = this;
    const { name, linked, isAsked } = run;
    const planner = getOrCreate(this.planners, linked, () =>
      new StepPlanner(this.app, linked.graph, linked.dirs).upTo(this.latest.get(linked)),
    );
    const due = this.dueSources(run, links);
    planner.due = due;
    const extent = scope.extentOf(run);
    const only = extent && Array.from(extent, (node) => node.name);
    const plan = await planner.plan(name.partition, { ...(isAsked && request), only });
    const isRefreshed = await this.isRefreshed(run, plan, due);
    const targets = await this.targetsOf(run, plan, due, isRefreshed);
    const nodes = plannedNodes(run, withUnavoidable(plan, targets), planner);

    const sources = new Set([...nodes.keys()].flatMap((node) => (targets.has(node) ? node.sources : [])));
    const isPlanned = (link: Link): boolean => link.nodes.some((node) => this.steps.get(link.run)?.nodes.has(node));
    const awaits = [...sources].flatMap((source) => links.get(source)?.filter(isPlanned) ?? []);
    const stepsOf = (some: readonly Link[]): Step[] => some.flatMap((link) => this.steps.get(link.run) ?? []);
    const [above, required] = [stepsOf(awaits), stepsOf(awaits.filter(({ isOptional }) => !isOptional))];
    let obstacle: Obstacle | undefined;
    for (const source of sources) obstacle ??= await scope.obstacleTo(run, source);
    // A downstream run that only waits for something else has lost nothing by this plan.
    if (obstacle && run.needed.size === 0 && ![...nodes.values()].some(({ cause }) => isChange(cause))) nodes.clear();
    if (nodes.size > 0 && linked.record?.paused && linked !== scope.graphs.file)
      obstacle = scope.obstacles.at("paused", name.graph, name.partition);
    return {
      run,
      nodes,
      only: targets.size < linked.graph.nodes.length ? lastOf(targets) : undefined,
      awaits,
      isAutomatic: isRefreshed && above.every((step) => step.isAutomatic || step.run.needed.size > 0),
      obstacle: obstacle ?? required.find((step) => step.obstacle)?.obstacle,
    };
  }

  /** Returns the sources that will change, each with a node that remakes it. `isCertain` is true of the change. */
  private dueSources({ linked }: LinkedRun, links: Links): Map<AssetSource, PlannedNode> {
    const due = new Map<AssetSource, PlannedNode>();
    for (const [source, window] of links) {
      for (const {
        run,
        nodes: [node],
      } of source.isLatest && !followsLatest(linked.graph) ? [] : window) {
        const planned = this.steps.get(run)?.nodes.get(node);
        if (!planned) continue;
        const isCertain = planned.isCertain && !planned.mayCutOff;
        if (isCertain || !due.has(source)) due.set(source, { ...planned, isCertain });
        if (isCertain) break;
      }
    }
    return due;
  }

  /** Checks whether a daemon's trigger or refresh acts on a downstream run once its sources have been remade. */
  private async isRefreshed(run: LinkedRun, plan: Plan, due: StepPlanner["due"]): Promise<boolean> {
    const { graph, record } = run.linked;
    if (run.isTriggered) return true;
    if (run.isAsked || !record || !isFollowed(record) || !mayRefresh(graph, run.stored)) return false;
    if (!isWithinCatchup(graph, run.name.partition, this.app.platform.clock.now())) return false;
    const readers = [...run.reached].filter((node) => plan.has(node) && node.sources.length > 0);
    return (
      run.hasNewItem ||
      readers.some(({ sources }) => sources.some((each) => due.has(each))) ||
      (readers.length > 0 && this.hasChangedSource(run))
    );
  }

  private async hasChangedSource({ name, linked: { reader }, stored }: LinkedRun): Promise<boolean> {
    if (!stored) return false;
    return (
      (await changedSource(this.app, reader, name, stored, await readySources(reader, name.partition))) !== undefined
    );
  }

  /** Returns the nodes to bring up to date. It includes each member's upstreams, as a request for them would. */
  private async targetsOf(
    run: LinkedRun,
    plan: Plan,
    due: StepPlanner["due"],
    isRefreshed: boolean,
  ): Promise<Set<Node>> {
    const mayReach = this.scope.mayReach(run);
    // A daemon updates the whole run.
    if (isRefreshed) return withUpstreams(run.linked.graph.nodes.filter(mayReach));
    const touched: Node[] = [];
    for (const [node, { kind }] of plan) {
      if (!run.reached.has(node) || run.needed.has(node)) continue;
      const isTouched = run.hasNewItem || leftBehind.includes(kind) || node.sources.some((source) => due.has(source));
      // A cause of the node's own hides a source that has changed.
      if (isTouched || (node.sources.length > 0 && (await this.hasChangedSource(run)))) touched.push(node);
    }
    const below = (node: Node): Node[] =>
      this.request.downstream && plan.has(node)
        ? consumersOfNode(node).filter((each) => plan.has(each) && mayReach(each))
        : [];
    return reachable([...run.needed, ...touched], (node) => [...node.upstreams, ...below(node)]);
  }
}

/** Sorts runs so that each graph comes after those that it reads, which keeps a graph's rows together. */
function inGraphOrder(runs: readonly LinkedRun[], read: (run: LinkedRun) => LinkedRun[]): LinkedRun[] {
  const producers = new Map<LinkedGraph, Set<LinkedGraph>>();
  for (const run of runs) {
    const own = getOrCreate(producers, run.linked, () => new Set());
    for (const { linked } of read(run)) own.add(linked);
  }
  const order = components(producers.keys(), (graph) => producers.get(graph) ?? []).flat();
  const ranks = new Map(order.map((graph, rank) => [graph, rank]));
  return runs.toSorted((a, b) => (ranks.get(a.linked) ?? 0) - (ranks.get(b.linked) ?? 0));
}

/** Returns the names of the nodes that no other of them waits for. */
const lastOf = (nodes: ReadonlySet<Node>): string[] =>
  [...nodes].flatMap(({ name, dependents }) => (dependents.some((each) => nodes.has(each)) ? [] : name));

/** Narrows a plan to the targets, and to the nodes without a result, which run whenever their run is reopened. */
function withUnavoidable(plan: Plan, targets: ReadonlySet<Node>): Plan {
  const kept = new Map<Node, StaleCause>();
  if (![...plan.keys()].some((node) => targets.has(node))) return kept;
  const blocks = (node: Node): boolean => {
    const cause = plan.get(node);
    return cause !== undefined && !kept.has(node) && !isChange(cause);
  };
  for (const [node, cause] of plan)
    if (targets.has(node) || (cause.kind === "missing" && (isHandler(node) || !node.upstreams.some(blocks))))
      kept.set(node, cause);
  return kept;
}

function plannedNodes({ name }: LinkedRun, plan: Plan, planner: StepPlanner): Map<Node, PlannedNode> {
  const nodes = new Map<Node, PlannedNode>();
  for (const [node, cause] of plan) {
    const sources = node.sources.flatMap((source) => planner.due.get(source) ?? []);
    const through = cause.kind === "source" ? sources.find(({ root }) => cause.reason.endsWith(root)) : undefined;
    const above = cause.kind === "upstream" ? nodes.get(cause.root) : through;
    const isChanged =
      sources.some(({ isCertain }) => isCertain) ||
      node.inputs.some((input) => nodes.get(input)?.isCertain && !planner.mayCutOff(input));
    const root =
      above?.root ??
      `${node.name} of ${runLabel(name)} is ${isChange(cause) ? "stale" : "due to run"}: ${cause.reason}`;
    nodes.set(node, { cause, root, isCertain: !above || isChanged, mayCutOff: planner.mayCutOff(node) });
  }
  return nodes;
}

/** Plans partitions of a file's graph, and the published graphs that the request follows. It changes nothing. */
export async function planAcrossGraphs(
  app: AppContext,
  definition: HashedGraph,
  dirs: Directories,
  partitions: readonly string[],
  request: CrossGraphRequest,
): Promise<CrossGraphPlan> {
  const { graph } = definition;
  const graphs = await LinkedGraphs.of(app, definition, dirs);
  const selected = withUpstreams(request.only?.map((name) => nodeNamed(graph, name)) ?? inOrder(graph));
  const scope = new Scope(app, graphs, selected);
  for (const partition of partitions) await scope.ask(partition);
  const lists = request.upstream ? await keyListsAbove(graphs, selected) : [];
  for (const { producer } of lists) await scope.needKeyList(producer);
  if (request.upstream) await scope.followUpstream(request.rerun ?? []);
  if (request.downstream) await scope.followDownstream(scope.runs.map((run) => [run, run.needed]));
  const unfollowed = new Set(request.downstream ? await allKeyLists(graphs) : []);
  for (;;) {
    const finder = new StepFinder(app, scope, request);
    const groups = await finder.groups();
    const steps = groups.flatMap((group) => group.steps);
    // A downstream node may take a stale upstream with it, which has readers of its own.
    if (request.downstream && (await scope.followDownstream(steps.map(({ run, nodes }) => [run, nodes.keys()]))))
      continue;
    const isRemade = ({ producer: { maker, asset } }: KeyListUse): boolean => {
      const makers = maker ? [maker.node, ...blockingChecks(maker.node, asset)] : [];
      return steps.some(({ nodes }) => makers.some((node) => nodes.has(node)));
    };
    const below = [...unfollowed].filter(({ producer: { maker } }) => maker && scope.includes(maker.node));
    const final = below.filter((list) => request.relisted?.has(list.user.graph.name) || !isRemade(list));
    for (const list of final) {
      unfollowed.delete(list);
      await scope.followKeyList(list.user);
    }
    if (final.length > 0) continue;
    const obstacles = new Set([...scope.obstacles.noted, ...steps.flatMap(({ obstacle }) => obstacle ?? [])]);
    const usersOf = (some: KeyListUse[]): string[] => some.map(({ user }) => user.graph.name);
    const [rekeyed, rekeyedBelow] = [usersOf(lists.filter(isRemade)), usersOf(below)];
    return { groups, file: graphs.file, latest: finder.latest, obstacles, rekeyed, rekeyedBelow };
  }
}
