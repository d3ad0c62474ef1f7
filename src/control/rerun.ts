import { type Graph, type Node, unknownNode } from "../model/graph.js";
import { taskId } from "../model/ids.js";
import { runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import { namedIn, rerunRefusal, rerunScope, staysIn } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import { checkVars, refuseSecretsIn, type Vars } from "../model/vars.js";
import type { Control } from "./control.js";
import { type Effect, wholeEffectOf } from "./effect.js";
import { findRun, noSuchRun, readRun } from "./find.js";
import { findGraph } from "./outline.js";
import { ownershipRefusal, ownOrRefuse } from "./owners.js";
import { planMove, type RunRequest } from "./prepare-run.js";
import { changedSincePreview, differs, type Previewed } from "./preview.js";
import { graphRecord, notPublished } from "./published.js";
import { isBeingEdited } from "./start.js";
import { changeRun, leaveReceipt, type Receipt, refuse } from "./verb.js";
import type { Change } from "./view-after.js";

/** The change to write, or a refusal. */
type Attempt = Promise<Change | string>;

async function moved(
  control: Control,
  view: RunView,
  definition: RunRequest["definition"],
  node: string,
  vars: Vars | undefined,
): Attempt {
  refuseSecretsIn(vars, definition.graph.secrets, control.world.env);
  const { partition } = view.ref;
  const place = definition.hash === view.run.definition && { file: view.run.file, work: view.run.work };
  const remake = await planMove(control, view, { definition, partition, rerun: [node], vars, ...place });
  const only = view.run.only && [...new Set([...view.run.only, node])];
  return { graph: definition.graph, fields: { ...remake?.fields, only }, raise: remake?.raise ?? [] };
}

async function fromOwnDefinition(control: Control, view: RunView, nodeName: string, vars: Vars | undefined): Attempt {
  const node = view.graph.byName.get(nodeName);
  if (!node) return unknownNode(view.graph, nodeName);
  const refusal = rerunRefusal(view, node);
  if (refusal) return refusal;
  if (checkVars(view.graph, vars))
    return moved(control, view, { graph: view.graph, hash: view.run.definition }, nodeName, vars);
  const raise = Array.from(rerunScope(node, view.stateOf(node) === "succeeded", staysIn(view)), (each) => each.name);
  return { graph: view.graph, fields: { state: "active", named: namedIn(view, [node]) }, raise };
}

async function fromPublished(control: Control, view: RunView, nodeName: string, vars: Vars | undefined): Attempt {
  const hash = (await graphRecord(control, view.ref.graph))?.value.definition;
  if (hash === undefined) return notPublished(control, view.ref.graph);
  if (hash === view.run.definition) return fromOwnDefinition(control, view, nodeName, vars);
  const graph = await control.records.definitions.get(hash);
  const [node, own] = [graph.byName.get(nodeName), view.graph.byName.get(nodeName)];
  if (!node) return unknownNode(graph, nodeName);
  const needs = ({ rule, upstreams }: Node): string => [rule, ...upstreams.map(({ name }) => name)].join();
  // An active node starts over, but a node that cannot run would not run under the new definition either.
  const isHeldUp = own && needs(own) === needs(node) && ["blocked", "skipped", "omitted"].includes(view.stateOf(own));
  const refusal = isHeldUp ? rerunRefusal(view, own) : undefined;
  if (refusal) return refusal;
  return moved(control, view, { graph, hash }, nodeName, checkVars(graph, vars));
}

export interface RerunOptions extends Previewed {
  /** Uses the published definition instead of the run's own. The default is true only under `dev`. */
  readonly latest?: boolean | undefined;
  readonly vars?: Vars | undefined;
}

/** Decides whether to use the published definition. Under `dev` the user is editing it, and wants to see the edit. */
async function takesPublished(control: Control, graph: string, latest: boolean | undefined): Promise<boolean> {
  return latest ?? isBeingEdited(control, graph);
}

/** Returns the graph whose nodes and variables a rerun may name. `view` saves reading the run. @throws NotFoundError */
export async function rerunGraph(
  control: Control,
  name: RunName,
  latest: boolean | undefined,
  view?: RunView,
): Promise<Graph> {
  if (await takesPublished(control, name.graph, latest)) return findGraph(control, name.graph);
  return (view ?? (await findRun(control, name.graph, name.partition))).graph;
}

async function decide(control: Control, view: RunView, node: string, { latest, vars }: RerunOptions): Attempt {
  const from = (await takesPublished(control, view.ref.graph, latest)) ? fromPublished : fromOwnDefinition;
  return from(control, view, node, vars);
}

/** Returns what a rerun would do, or why it would be refused, without changing anything. */
export async function rerunEffect(
  control: Control,
  view: RunView,
  node: string,
  options: RerunOptions,
): Promise<Effect | string> {
  const change = await decide(control, view, node, options);
  if (typeof change === "string") return change;
  return (await ownershipRefusal(control, change.graph)) ?? wholeEffectOf(control, view, change);
}

/** Requests a rerun of one node. */
export async function rerun(
  control: Control,
  name: RunName,
  nodeName: string,
  options: RerunOptions = {},
): Promise<Receipt> {
  const { latest, vars } = options;
  const request = {
    kind: "rerun",
    graph: name.graph,
    partition: name.partition,
    node: nodeName,
    latest,
  } as const;
  for (;;) {
    const view = await readRun(control, name);
    if (!view) return refuse(control, request, await noSuchRun(control, name));
    const change = await decide(control, view, nodeName, options);
    if (typeof change === "string") return refuse(control, request, change);
    if (options.preview !== undefined && differs(options, (await wholeEffectOf(control, view, change)).preview))
      return refuse(control, request, changedSincePreview(runLabel(name)));
    const refusal = await ownOrRefuse(control, change.graph);
    if (refusal) return refuse(control, request, refusal);
    const applied = await changeRun(control, view, change.fields, change.raise);
    if (!applied) continue;
    const run_id = taskId(name.graph, name.partition, nodeName, applied.raised.get(nodeName) ?? 0);
    return leaveReceipt(control, { ...request, vars }, { kind: "rerun", run_id }, applied);
  }
}
