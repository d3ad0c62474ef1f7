// Predicts the effect of changing a run. An operation and its dry run both compute it here, from the same `RunChange`.
import type { Forecast } from "../model/forecast.js";
import { type Graph, type Node, reachable } from "../model/graph.js";
import type { RunName, RunRecord } from "../model/records.js";
import { RunView } from "../model/run-view.js";
import type { Vars } from "../model/vars.js";
import { isServed } from "../records/holders.js";
import type { Control } from "./control.js";
import { type Downstream, downstreamOf } from "./downstream.js";
import { isSameKey } from "./gates.js";
import { type Foreseen, foreseenIn, Outlook, type Unready } from "./outlook.js";
import { previewOf } from "./preview.js";
import { type Change, viewAfter } from "./view-after.js";

const lists = ["marked", "remade", "unblocked", "added", "removed", "conditional"] as const;

interface Waiting {
  readonly node: string;
  /** The upstream nodes or the sources that the node waits for. */
  readonly for: readonly string[];
  /** False if the node only needs a State key to get its value. */
  readonly blocked: boolean;
  /** Why the first source that the node waits for is not ready. */
  readonly source_problem?: string | undefined;
}

/** The effect of an operation. `remade` and `unblocked` list all the tasks that it leads to, if each succeeds. */
export interface Effect extends Readonly<Record<(typeof lists)[number], readonly string[]>> {
  /** The nodes downstream of the change that still cannot run. */
  readonly waiting: readonly Waiting[];
  readonly downstream: Downstream;
  readonly vars: Vars | undefined;
  /** True if some process would run the tasks. The preview does not depend on this. */
  readonly served: boolean;
  readonly preview: string;
}

/** The part of an effect that lies in one run. */
export interface RunEffect extends Omit<Effect, "downstream"> {
  readonly foreseen: Foreseen;
}

/** Lists the nodes from `from` on that still cannot run. Failure handlers are left out: nobody wants them to run. */
function stillWaiting(forecast: Forecast, unready: Unready, from: readonly Node[]): Waiting[] {
  const { awaitingSources } = forecast;
  const isHeldUp = (node: Node): boolean =>
    awaitingSources.has(node) ||
    (node.rule !== "one_failed" && ["blocked", "waiting"].includes(forecast.stateOf(node)));
  const holdsUp = (node: Node, upstream: Node): boolean =>
    !(node.rule === "all_done" ? ["succeeded", "skipped", "failed", "cancelled"] : ["succeeded", "skipped"]).includes(
      forecast.stateOf(upstream),
    );
  const behind = (nodes: readonly Node[]): Set<Node> =>
    reachable(nodes, ({ dependents }) => dependents.filter(isHeldUp));
  const behindSources = behind([...awaitingSources]);
  return [...behind(from)]
    .filter(isHeldUp)
    .sort((a, b) => a.index - b.index)
    .map((node) => {
      const lacking = awaitingSources.has(node) ? unready.get(node) : undefined;
      return {
        node: node.name,
        for: namesOf(lacking ?? node.upstreams.filter((upstream) => holdsUp(node, upstream))),
        blocked: forecast.stateOf(node) === "blocked" || behindSources.has(node),
        source_problem: lacking?.[0]?.problem,
      };
    });
}

const namesOf = (nodes: readonly Pick<Node, "name">[]): string[] => nodes.map(({ name }) => name);

async function effectBetween(
  control: Control,
  view: RunView | undefined,
  after: RunView,
  { raise, marked = [], approved, rejected }: Omit<Change, "graph" | "fields">,
): Promise<RunEffect> {
  const { nodes, byName } = after.graph;
  const given = new Map<string, "succeeded" | "failed">(marked.map((name) => [name, "succeeded"]));
  if (rejected !== undefined) given.set(rejected, "failed");
  const outlook = new Outlook(control);
  const { forecast, unready } = await outlook.forecast(after, given, approved);
  const anyway = view?.run.state === "active" ? (await outlook.forecast(view)).forecast : undefined;
  const raised = new Set(raise);
  const own = ({ name }: Node): Node | undefined => view?.graph.byName.get(name);
  const hasBegun = (node: Node): boolean => {
    const before = own(node);
    return Boolean(before && (view?.recordOf(before) ?? view?.openClaimOf(before)));
  };
  const runsAnyway = (node: Node): boolean => {
    const before = own(node);
    if (!before || !anyway?.tasks.has(before) || raised.has(node.name)) return false;
    return !forecast.rearmed.has(node) || anyway.rearmed.has(before);
  };
  const tasks = nodes.filter((node) => forecast.tasks.has(node) && !runsAnyway(node));
  const isApproved = (node: Node): boolean => {
    const claim = after.openClaimOf(node);
    return claim?.state === "waiting" && isSameKey(claim.wake, approved);
  };
  const reached = nodes.filter(
    (node) => raised.has(node.name) || given.has(node.name) || isApproved(node) || (view && !own(node)),
  );
  const waitedAlready = new Set(namesOf([...(anyway?.awaitingSources ?? [])]));
  const beginWaiting = [...forecast.awaitingSources].filter(({ name }) => !waitedAlready.has(name));
  const effect = {
    marked,
    remade: namesOf(tasks.filter(hasBegun)),
    unblocked: namesOf(tasks.filter((node) => !hasBegun(node))),
    added: view ? namesOf(tasks.filter((node) => !own(node))) : [],
    removed: namesOf(view?.graph.nodes.filter(({ name }) => !byName.has(name)) ?? []),
    conditional: namesOf(tasks.filter((node) => forecast.conditional.has(node))),
    waiting: stillWaiting(forecast, unready, [...reached, ...tasks, ...beginWaiting]),
    vars: after.run.vars,
  };
  // The hash covers the outcomes to be replaced, since after someone else's rerun the same nodes have other ones.
  const replaced = view?.graph.nodes
    .filter(({ name }) => raised.has(name))
    .map((node) => [node.name, view.countOf(node), view.currentRecordOf(node)?.status]);
  const { graph, partition } = after.ref;
  return {
    ...effect,
    foreseen: foreseenIn(after, forecast, (node) => !runsAnyway(node)),
    served: await isServed(control.records, control.world, after.ref, after.run),
    preview: previewOf(graph, partition, view?.run.id, after.run.definition, replaced, effect),
  };
}

export async function effectOf(control: Control, view: RunView, change: Change): Promise<RunEffect> {
  return effectBetween(control, view, await viewAfter(control, view, change), change);
}

/** Returns the effect of starting a new run. */
export function effectOfNew(
  control: Control,
  name: RunName,
  graph: Graph,
  run: RunRecord,
  marked: readonly string[] = [],
): Promise<RunEffect> {
  const view = new RunView(name, { value: run, revision: 0 }, new Map(), graph);
  return effectBetween(control, undefined, view, { raise: [], marked });
}

/**
 * Merges the effects of several runs, and adds the runs downstream of them and of the runs `beside` them. Variables may
 * differ between runs, so they are reported only for a single run.
 */
export async function combined(
  control: Control,
  effects: readonly RunEffect[],
  beside: readonly RunEffect[] = [],
): Promise<Effect> {
  const inAny = (list: (typeof lists)[number]) => [list, [...new Set(effects.flatMap((effect) => effect[list]))]];
  const downstream = await downstreamOf(
    control,
    [...effects, ...beside].map(({ foreseen }) => foreseen),
  );
  return {
    ...(Object.fromEntries(lists.map(inAny)) as Record<(typeof lists)[number], string[]>),
    waiting: [...new Map(effects.flatMap(({ waiting }) => waiting.map((each) => [each.node, each] as const))).values()],
    vars: effects.length === 1 ? effects[0]?.vars : undefined,
    downstream,
    served: effects.every(({ served }) => served),
    preview: previewOf(
      effects.map(({ preview }) => preview),
      downstream,
    ),
  };
}

/** Returns the whole effect of changing one run, including the runs downstream. */
export const wholeEffectOf = async (control: Control, view: RunView, change: Change): Promise<Effect> =>
  combined(control, [await effectOf(control, view, change)]);
