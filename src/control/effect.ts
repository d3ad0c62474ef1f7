// What a change of a run leads to. A verb's dry run and the verb itself both get it here, from the change to be written.
import { Forecast } from "../model/forecast.js";
import { type Graph, type Node, reachable } from "../model/graph.js";
import type { RunName, RunRecord, StateKey } from "../model/records.js";
import { nextCounts } from "../model/reruns.js";
import { RunView } from "../model/run-view.js";
import type { Vars } from "../model/vars.js";
import { isServed } from "../records/holders.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";
import { closedGates, isSameKey } from "./gates.js";
import { previewOf } from "./preview.js";

/** What a verb is about to write. */
export interface Change {
  readonly graph: Graph;
  readonly fields: Partial<RunRecord>;
  readonly raise: readonly string[];
  readonly marked?: readonly string[];
  /** The key that an approval writes. */
  readonly approved?: StateKey;
  /** The node that a rejection fails. */
  readonly rejected?: string;
}

const lists = ["marked", "remade", "unblocked", "added", "removed", "conditional"] as const;

/** `remade` and `unblocked` are all the tasks that it leads to, supposing that each succeeds. */
export interface Effect extends Readonly<Record<(typeof lists)[number], readonly string[]>> {
  /** The nodes behind the change that still cannot run, each with the upstreams that hold it up. One that is not `blocked` runs once a key has its value. */
  readonly waiting: readonly { readonly node: string; readonly for: readonly string[]; readonly blocked: boolean }[];
  readonly vars: Vars | undefined;
  /** Whether a process would make the tasks. The preview does not depend on it. */
  readonly served: boolean;
  readonly preview: string;
}

/** The run as it would stand once the change is written. */
async function viewAfter({ records }: Control, view: RunView, { graph, fields, raise }: Change): Promise<RunView> {
  const run = { ...view.run, ...fields };
  const counts = new Map([...view.counts, ...nextCounts(view.counts, raise)]);
  const marks = new Map(
    view.graph.nodes.flatMap((node) => {
      const mark = view.markOf(node);
      return mark ? [[node.name, mark] as const] : [];
    }),
  );
  const reusable = await loadCounts(records.blobs, { expected_reruns_blob: run.reusable });
  const after = new RunView(view.ref, { value: run, revision: view.revision }, counts, graph, marks, reusable);
  for (const node of graph.nodes) {
    const own = view.graph.byName.get(node.name);
    const [claim, record] = own ? [view.claimOf(own), view.storedRecordOf(own)] : [];
    if (claim) after.setClaim(node, undefined, claim);
    if (record) after.setRecord(node, record);
  }
  return after;
}

/** `from` are the nodes that the change reaches. A failure handler waits for nothing that anyone hopes for. */
function stillWaiting(forecast: Forecast, from: readonly Node[]): Effect["waiting"] {
  const isHeldUp = (node: Node): boolean =>
    node.rule !== "one_failed" && ["blocked", "waiting"].includes(forecast.stateOf(node));
  const holdsUp = (node: Node, upstream: Node): boolean =>
    !(node.rule === "all_done" ? ["succeeded", "skipped", "failed", "cancelled"] : ["succeeded", "skipped"]).includes(
      forecast.stateOf(upstream),
    );
  return [...reachable(from, ({ dependents }) => dependents.filter(isHeldUp))]
    .filter(isHeldUp)
    .sort((a, b) => a.index - b.index)
    .map((node) => ({
      node: node.name,
      for: namesOf(node.upstreams.filter((upstream) => holdsUp(node, upstream))),
      blocked: forecast.stateOf(node) === "blocked",
    }));
}

const namesOf = (nodes: readonly Node[]): string[] => nodes.map(({ name }) => name);

async function effectBetween(
  control: Control,
  view: RunView | undefined,
  after: RunView,
  { raise, marked = [], approved, rejected }: Omit<Change, "graph" | "fields">,
): Promise<Effect> {
  const { nodes, byName } = after.graph;
  const given = new Map<string, "succeeded" | "failed">(marked.map((name) => [name, "succeeded"]));
  if (rejected !== undefined) given.set(rejected, "failed");
  const forecast = new Forecast(after, await closedGates(control, after, approved), given);
  const anyway = view?.run.state === "active" ? new Forecast(view, await closedGates(control, view)) : undefined;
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
  const effect = {
    marked,
    remade: namesOf(tasks.filter(hasBegun)),
    unblocked: namesOf(tasks.filter((node) => !hasBegun(node))),
    added: view ? namesOf(tasks.filter((node) => !own(node))) : [],
    removed: namesOf(view?.graph.nodes.filter(({ name }) => !byName.has(name)) ?? []),
    conditional: namesOf(tasks.filter((node) => forecast.conditional.has(node))),
    waiting: stillWaiting(forecast, [...reached, ...tasks]),
    vars: after.run.vars,
  };
  // The same names may stand for another outcome to be replaced, as after somebody else's rerun.
  const replaced = view?.graph.nodes
    .filter(({ name }) => raised.has(name))
    .map((node) => [node.name, view.countOf(node), view.currentRecordOf(node)?.status]);
  const { graph, partition } = after.ref;
  return {
    ...effect,
    served: await isServed(control.records, control.world, after.ref, after.run),
    preview: previewOf(graph, partition, view?.run.id, after.run.definition, replaced, effect),
  };
}

export async function effectOf(control: Control, view: RunView, change: Change): Promise<Effect> {
  return effectBetween(control, view, await viewAfter(control, view, change), change);
}

/** Of a run that is about to begin. */
export function effectOfNew(
  control: Control,
  name: RunName,
  graph: Graph,
  run: RunRecord,
  marked: readonly string[] = [],
): Promise<Effect> {
  const view = new RunView(name, { value: run, revision: 0 }, new Map(), graph);
  return effectBetween(control, undefined, view, { raise: [], marked });
}

/** What happens in any of several runs. Their variables may differ, so it gives only those of a single run. */
export function combined(effects: readonly Effect[]): Effect {
  const inAny = (list: (typeof lists)[number]) => [list, [...new Set(effects.flatMap((effect) => effect[list]))]];
  return {
    ...(Object.fromEntries(lists.map(inAny)) as Record<(typeof lists)[number], string[]>),
    waiting: [...new Map(effects.flatMap(({ waiting }) => waiting.map((each) => [each.node, each] as const))).values()],
    vars: effects.length === 1 ? effects[0]?.vars : undefined,
    served: effects.every(({ served }) => served),
    preview: previewOf(effects.map(({ preview }) => preview)),
  };
}
