// Decides which nodes of an existing run `freshet run` reruns.

import { reachable } from "../../util/collections/reachable.js";
import { OptionError, UsageError } from "../../util/errors.js";
import { consumersOfNode, type Graph, type Node, nodeNamed, unknownNode, withUpstreams } from "../graph/graph.js";
import type { Vars } from "../graph/vars.js";
import type { RunRecord } from "../records/records.js";
import { keepsOutcomeIn, rerunScope } from "./reruns.js";
import { awaitingRestoration } from "./restoring.js";
import type { RunView } from "./run-view.js";
import { isOpen } from "./task-state.js";

export interface Selection {
  /** Runs only these nodes and their upstreams. */
  readonly only?: readonly string[];
  /** The vars for a run that starts, or moves to another definition. */
  readonly vars?: Vars;
  /** Leaves out nodes with `in_backfills = false`. */
  readonly isBackfill?: boolean;
  // Each of the following also moves the run to the given definition.
  readonly stale?: boolean;
  readonly retryFailed?: boolean;
  readonly rerun?: readonly string[];
  readonly all?: boolean;
}

/** Checks the selection's node names. @throws UsageError for one that is unknown, or both asked for and left out. */
export function checkSelection(graph: Graph, { only = [], rerun = [] }: Selection): void {
  const unknown = [...only, ...rerun].find((name) => !graph.byName.has(name));
  if (unknown !== undefined) throw new UsageError(unknownNode(graph, unknown));
  const wanted = withUpstreams(only.map((name) => nodeNamed(graph, name)));
  const outside = only.length > 0 && rerun.find((name) => !wanted.has(nodeNamed(graph, name)));
  if (outside)
    throw new OptionError(
      (option) =>
        `${option("only")} leaves out ${outside}, which ${option("rerun")} asks for; add ${option("only")} ${outside}`,
    );
}

export function movesRun({ stale, retryFailed, rerun, all }: Selection): boolean {
  return Boolean(stale || retryFailed || rerun?.length || all);
}

/** Returns the ids of a selection's targets, as a run stores them. */
export const targetIds = (graph: Graph, { only }: Selection): string[] | undefined =>
  only?.map((name) => nodeNamed(graph, name).id);

/** Returns the names that a graph has for a partial run's targets. */
export const targetNames = (graph: Graph, { only }: Pick<RunRecord, "only">): string[] | undefined =>
  only?.flatMap((id) => graph.byId.get(id)?.name ?? []);

/** Returns the new targets of a partial run. A whole run never becomes partial. */
export function widenedOnly(view: RunView, graph: Graph, selection: Selection): readonly string[] | undefined {
  const only = targetIds(graph, selection);
  return view.run.only && only && [...new Set([...view.run.only, ...only])];
}

/** Checks whether the selection asks a partial run for nodes that it left out. */
export function widensRun(view: RunView, graph: Graph, selection: Selection): boolean {
  if (!view.run.only || view.run.state === "cancelled") return false;
  const own = (name: string): Node => view.graph.byId.get(nodeNamed(graph, name).id) ?? nodeNamed(view.graph, name);
  return selection.only?.some((name) => view.stateOf(own(name)) === "omitted") ?? true;
}

/** Returns the ids of the nodes whose rerun counts rise as the run moves to `graph` or other vars. */
export function nodesToRerun(
  view: RunView,
  graph: Graph,
  changesDefinitionOrVars: boolean,
  selection: Selection,
  stale: Iterable<Node> = [],
): string[] {
  // Read task states, since a crash may have left an outcome that is not yet in the node's record.
  const progressOf = (node: Node): "none" | "open" | "succeeded" | "unsuccessful" => {
    const own = view.graph.byId.get(node.id);
    const taskState = own && view.taskStateOf(own)?.value;
    if (own && view.markOf(own)) return "succeeded";
    if (!own || taskState?.rerun !== view.rerunCountOf(own)) return "none";
    if (taskState.state !== "ended") return isOpen(taskState) ? "open" : "none";
    return taskState.status === "succeeded" ? "succeeded" : "unsuccessful";
  };
  const named = (names: readonly string[]): Node[] => names.map((name) => nodeNamed(graph, name));
  const wanted = selection.only && withUpstreams(named(selection.only));

  const stays = keepsOutcomeIn(view, selection.isBackfill);
  const asked = new Set(selection.all ? graph.nodes.filter((node) => !stays(node)) : []);
  for (const node of selection.retryFailed ? graph.nodes : []) if (progressOf(node) === "unsuccessful") asked.add(node);
  for (const node of named(selection.rerun ?? [])) {
    // An open attempt may yet succeed, and its dependents start, before the run's record changes.
    for (const each of rerunScope(node, progressOf(node) !== "unsuccessful", stays)) asked.add(each);
  }
  // A stale node's dependents must wait for it, even if they have no record to replace.

  const isPending = (node: Node): boolean => ["none", "open"].includes(progressOf(node));
  for (const node of reachable(stale, (from) => consumersOfNode(from).filter(isPending))) asked.add(node);
  const endsOpenAttempts = changesDefinitionOrVars || view.run.state === "cancelled";
  const unrestored = awaitingRestoration(view);
  const isRaised = (node: Node): boolean => {
    const progress = progressOf(node);
    if (progress === "open" && endsOpenAttempts) return true;
    // A node that was only ready at a cancel may still get its `cancelled` outcome before the run's record changes.
    const own = view.graph.byId.get(node.id);
    if (progress === "none" && view.run.state === "cancelled" && own && view.wasReadyAtCancel(own)) return true;
    if (own && unrestored.has(own)) return true;
    // A mapped node's members may get outcomes from the old definition before the run's record changes.
    if (progress === "none" && changesDefinitionOrVars && own?.each) return true;
    // Outside `--only`, an ended node stays as it is, and any other must wait for its new inputs.
    return asked.has(node) && (!wanted || wanted.has(node) || progress === "open" || progress === "none");
  };
  // A later edit may bring a removed node back, and its old work must not count then.
  const leaving = view.graph.nodes.filter((node) => !graph.byId.has(node.id));
  return [...graph.nodes.filter(isRaised), ...leaving].map((node) => node.id);
}
