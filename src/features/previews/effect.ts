// Predicts the effect of changing a run. An operation and its dry run both compute it here, from the same `RunChange`.

import type { Graph, Node } from "../../core/graph/graph.js";
import type { Vars } from "../../core/graph/vars.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { RunView } from "../../core/runs/run-view.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { reachable } from "../../util/collections/reachable.js";
import { isSameKey } from "../approvals/gates.js";
import type { AppContext } from "../context.js";
import { type Downstream, downstreamOf } from "./downstream.js";
import type { RunPrediction } from "./prediction.js";
import {
  type AssetPrediction,
  type NotReady,
  Predictor,
  predictAssets,
  type RunChange,
  viewAfter,
} from "./predictor.js";
import { previewOf } from "./preview.js";

const lists = ["marked", "remade", "unblocked", "added", "removed", "conditional"] as const;

interface WaitingNode {
  readonly node: string;
  /** The upstream nodes or the sources that the node waits for. */
  readonly for: readonly string[];
  /** False if the node only needs a State key to get its value. */
  readonly blocked: boolean;
  /** Why the first source that the node waits for is not ready. */
  readonly source_problem?: string;
}

/** The effect of an operation. `remade` and `unblocked` list all the tasks that it leads to, if each succeeds. */
export interface Effect {
  /** The nodes that would be recorded as succeeded. */
  readonly marked: readonly string[];
  /** The nodes that would rerun. */
  readonly remade: readonly string[];
  /** The nodes that would run for the first time. */
  readonly unblocked: readonly string[];
  /** The nodes of `unblocked` that are new to the run. */
  readonly added: readonly string[];
  /** The nodes that would leave the run. */
  readonly removed: readonly string[];
  /** The nodes of `remade` that keep their result if their inputs turn out the same. */
  readonly conditional: readonly string[];
  /** The nodes downstream of the change that still cannot run. */
  readonly waiting: readonly WaitingNode[];
  /** The other runs that would start or continue because they read this one. */
  readonly downstream: Downstream;
  /** The variables that the run would have. */
  readonly vars: Vars | undefined;
  /** True if some process would run the tasks. The preview does not depend on this. */
  readonly served: boolean;
  /** Pass this as `preview`, and the request is refused if its effect has changed. */
  readonly preview: string;
}

/** The part of an effect that lies in one run. */
export interface RunEffect extends Omit<Effect, "downstream"> {
  readonly prediction: AssetPrediction;
}

/** Lists the nodes from `from` on that still cannot run. Failure handlers are left out: nobody wants them to run. */
function stillWaiting(predicted: RunPrediction, notReady: NotReady, from: readonly Node[]): WaitingNode[] {
  const { awaitingSources } = predicted;
  const isBlocked = (node: Node): boolean =>
    awaitingSources.has(node) ||
    (node.rule !== "one_failed" && ["blocked", "waiting"].includes(predicted.stateOf(node)));
  const blocks = (node: Node, upstream: Node): boolean => {
    const passing =
      node.rule === "all_done" ? ["succeeded", "skipped", "failed", "cancelled"] : ["succeeded", "skipped"];
    return !passing.includes(predicted.stateOf(upstream));
  };
  const behind = (nodes: readonly Node[]): Set<Node> =>
    reachable(nodes, ({ dependents }) => dependents.filter(isBlocked));
  const behindSources = behind([...awaitingSources]);
  return [...behind(from)]
    .filter(isBlocked)
    .sort((a, b) => a.index - b.index)
    .map((node) => {
      const lacking = awaitingSources.has(node) ? notReady.get(node) : undefined;
      return {
        node: node.name,
        for: namesOf(lacking ?? node.upstreams.filter((upstream) => blocks(node, upstream))),
        blocked: predicted.stateOf(node) === "blocked" || behindSources.has(node),
        source_problem: lacking?.[0]?.problem,
      };
    });
}

const namesOf = (nodes: readonly Pick<Node, "name">[]): string[] => nodes.map(({ name }) => name);

/** Returns what a changed run would do, less what it would have done anyway. */
async function effectBetween(
  app: AppContext,
  view: RunView | undefined,
  after: RunView,
  { raise, marked = [], approved, rejected }: Omit<RunChange, "graph" | "fields">,
): Promise<RunEffect> {
  const { nodes, byId } = after.graph;
  const given = new Map<string, "succeeded" | "failed">(marked.map((name) => [name, "succeeded"]));
  if (rejected !== undefined) given.set(rejected, "failed");
  const predictor = new Predictor(app);
  const { predicted, notReady } = await predictor.predictRun(after, given, approved);
  const unchanged = view?.run.state === "active" ? (await predictor.predictRun(view)).predicted : undefined;
  const raised = new Set(raise);
  const own = ({ id }: Node): Node | undefined => view?.graph.byId.get(id);
  const hasBegun = (node: Node): boolean => {
    const before = own(node);
    return Boolean(before && (view?.recordOf(before) ?? view?.openTaskStateOf(before)));
  };
  const runsAnyway = (node: Node): boolean => {
    const before = own(node);
    if (!before || !unchanged?.tasks.has(before) || raised.has(node.id)) return false;
    return !predicted.rearmed.has(node) || unchanged.rearmed.has(before);
  };
  const tasks = nodes.filter((node) => predicted.tasks.has(node) && !runsAnyway(node));
  const isApproved = (node: Node): boolean => {
    const taskState = after.openTaskStateOf(node);
    return taskState?.state === "waiting" && isSameKey(taskState.wake, approved);
  };
  const reached = nodes.filter(
    (node) => raised.has(node.id) || given.has(node.name) || isApproved(node) || (view && !own(node)),
  );
  const waitedAlready = new Set(Array.from(unchanged?.awaitingSources ?? [], ({ id }) => id));
  const beginWaiting = [...predicted.awaitingSources].filter(({ id }) => !waitedAlready.has(id));
  const effect = {
    marked,
    remade: namesOf(tasks.filter(hasBegun)),
    unblocked: namesOf(tasks.filter((node) => !hasBegun(node))),
    added: view ? namesOf(tasks.filter((node) => !own(node))) : [],
    removed: namesOf(view?.graph.nodes.filter(({ id }) => !byId.has(id)) ?? []),
    conditional: namesOf(tasks.filter((node) => predicted.conditional.has(node))),
    waiting: stillWaiting(predicted, notReady, [...reached, ...tasks, ...beginWaiting]),
    vars: after.run.vars,
  };
  // The hash covers the outcomes to be replaced, since after someone else's rerun the same nodes have other ones.
  const replaced = view?.graph.nodes
    .filter(({ id }) => raised.has(id))
    .map((node) => [node.name, view.rerunCountOf(node), view.currentRecordOf(node)?.status]);
  const { graph, partition } = after.ref;
  return {
    ...effect,
    prediction: predictAssets(after, predicted, (node) => !runsAnyway(node)),
    served: await isServed(app.records, app.platform, after.ref, after.run),
    preview: previewOf(graph, partition, view?.run.id, after.run.definition, replaced, effect),
  };
}

export async function effectOf(app: AppContext, view: RunView, change: RunChange): Promise<RunEffect> {
  return effectBetween(app, view, await viewAfter(app, view, change), change);
}

export function effectOfNew(
  app: AppContext,
  name: RunName,
  graph: Graph,
  run: RunRecord,
  marked: readonly string[] = [],
): Promise<RunEffect> {
  const view = new RunView(name, { value: run, revision: 0 }, new Map(), graph);
  return effectBetween(app, undefined, view, { raise: [], marked });
}

/**
 * Merges the effects of several runs, and adds the runs downstream of them and of the runs `beside` them. Variables may
 * differ between runs, so they are reported only for a single run.
 */
export async function combineEffects(
  app: AppContext,
  effects: readonly RunEffect[],
  beside: readonly RunEffect[] = [],
): Promise<Effect> {
  const inAny = (list: (typeof lists)[number]) => [list, [...new Set(effects.flatMap((effect) => effect[list]))]];
  const predictions = [...effects, ...beside].map(({ prediction }) => prediction);
  const downstream = await downstreamOf(app, predictions);
  const previews = effects.map(({ preview }) => preview);
  return {
    ...(Object.fromEntries(lists.map(inAny)) as Record<(typeof lists)[number], string[]>),
    waiting: [...new Map(effects.flatMap(({ waiting }) => waiting.map((each) => [each.node, each] as const))).values()],
    vars: effects.length === 1 ? effects[0]?.vars : undefined,
    downstream,
    served: effects.every(({ served }) => served),
    preview: previewOf(previews, downstream),
  };
}

/** Returns the whole effect of changing one run, including the runs downstream. */
export const wholeEffectOf = async (app: AppContext, view: RunView, change: RunChange): Promise<Effect> =>
  combineEffects(app, [await effectOf(app, view, change)]);
