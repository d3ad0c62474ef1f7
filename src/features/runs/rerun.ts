import { type Graph, type Node, unknownNode } from "../../core/graph/graph.js";
import { checkVars, refuseSecretsIn, type Vars } from "../../core/graph/vars.js";
import type { RunName } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { taskId } from "../../core/runs/ids.js";
import { keepsOutcomeIn, namedAfterRerun, rerunRefusal, rerunScope } from "../../core/runs/reruns.js";
import type { RunView } from "../../core/runs/run-view.js";
import { ownershipRefusal, ownOrRefuse } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { findGraph } from "../graphs/outline.js";
import { type Effect, wholeEffectOf } from "../previews/effect.js";
import { changedSincePreview, type Previewed, previewDiffers } from "../previews/preview.js";
import type { RunChange } from "../previews/view-after.js";
import { graphRecord, notPublishedMessage } from "../publishing/published.js";
import { findRun, noSuchRunMessage, readRun } from "./find.js";
import { changeRun, type Receipt, recordRequest, refuse } from "./operation.js";
import { isBeingEdited } from "./start.js";
import { planUpdate, type RunRequest } from "./submit.js";

/** The change to write, or a refusal. */
type ChangeOrRefusal = Promise<RunChange | string>;

async function fromDefinition(
  app: AppContext,
  view: RunView,
  definition: RunRequest["definition"],
  node: string,
  vars: Vars | undefined,
): ChangeOrRefusal {
  refuseSecretsIn(vars, definition.graph.secrets, app.platform.env);
  const { partition } = view.ref;
  const origin = definition.hash === view.run.definition && { file: view.run.file, work: view.run.work };
  const update = await planUpdate(app, view, { definition, partition, rerun: [node], vars, ...origin });
  const only = view.run.only && [...new Set([...view.run.only, node])];
  return { graph: definition.graph, fields: { ...update?.fields, only }, raise: update?.raise ?? [] };
}

async function fromOwnDefinition(
  app: AppContext,
  view: RunView,
  nodeName: string,
  vars: Vars | undefined,
): ChangeOrRefusal {
  const node = view.graph.byName.get(nodeName);
  if (!node) return unknownNode(view.graph, nodeName);
  const refusal = rerunRefusal(view, node);
  if (refusal) return refusal;
  if (checkVars(view.graph, vars))
    return fromDefinition(app, view, { graph: view.graph, hash: view.run.definition }, nodeName, vars);
  const raise = Array.from(
    rerunScope(node, view.stateOf(node) === "succeeded", keepsOutcomeIn(view)),
    (each) => each.name,
  );
  return { graph: view.graph, fields: { state: "active", named: namedAfterRerun(view, [node]) }, raise };
}

async function fromPublished(
  app: AppContext,
  view: RunView,
  nodeName: string,
  vars: Vars | undefined,
): ChangeOrRefusal {
  const hash = (await graphRecord(app, view.ref.graph))?.value.definition;
  if (hash === undefined) return notPublishedMessage(app, view.ref.graph);
  if (hash === view.run.definition) return fromOwnDefinition(app, view, nodeName, vars);
  const graph = await app.records.definitions.get(hash);
  const [node, own] = [graph.byName.get(nodeName), view.graph.byName.get(nodeName)];
  if (!node) return unknownNode(graph, nodeName);
  const needs = ({ rule, upstreams }: Node): string => [rule, ...upstreams.map(({ name }) => name)].join();
  // An active node starts over, but a node that cannot run would not run under the new definition either.
  const isBlocked = own && needs(own) === needs(node) && ["blocked", "skipped", "omitted"].includes(view.stateOf(own));
  const refusal = isBlocked ? rerunRefusal(view, own) : undefined;
  if (refusal) return refusal;
  return fromDefinition(app, view, { graph, hash }, nodeName, checkVars(graph, vars));
}

export interface RerunOptions extends Previewed {
  /** Uses the published definition instead of the run's own. The default is true only under `dev`. */
  readonly latest?: boolean | undefined;
  readonly vars?: Vars | undefined;
}

/** Decides whether to use the published definition. Under `dev` the user is editing it, and wants to see the edit. */
async function takesPublished(app: AppContext, graph: string, latest: boolean | undefined): Promise<boolean> {
  return latest ?? isBeingEdited(app, graph);
}

/** Returns the graph whose nodes and variables a rerun may name. `view` saves reading the run. @throws NotFoundError */
export async function rerunGraph(
  app: AppContext,
  name: RunName,
  latest: boolean | undefined,
  view?: RunView,
): Promise<Graph> {
  if (await takesPublished(app, name.graph, latest)) return findGraph(app, name.graph);
  return (view ?? (await findRun(app, name.graph, name.partition))).graph;
}

async function decide(app: AppContext, view: RunView, node: string, { latest, vars }: RerunOptions): ChangeOrRefusal {
  const from = (await takesPublished(app, view.ref.graph, latest)) ? fromPublished : fromOwnDefinition;
  return from(app, view, node, vars);
}

/** Returns what a rerun would do, or why it would be refused, without changing anything. */
export async function rerunEffect(
  app: AppContext,
  view: RunView,
  node: string,
  options: RerunOptions,
): Promise<Effect | string> {
  const change = await decide(app, view, node, options);
  if (typeof change === "string") return change;
  return (await ownershipRefusal(app, change.graph)) ?? wholeEffectOf(app, view, change);
}

/** Requests a rerun of one node. */
export async function rerun(
  app: AppContext,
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
    const view = await readRun(app, name);
    if (!view) return refuse(app, request, await noSuchRunMessage(app, name));
    const change = await decide(app, view, nodeName, options);
    if (typeof change === "string") return refuse(app, request, change);
    if (options.preview !== undefined && previewDiffers(options, (await wholeEffectOf(app, view, change)).preview))
      return refuse(app, request, changedSincePreview(runLabel(name)));
    const refusal = await ownOrRefuse(app, change.graph);
    if (refusal) return refuse(app, request, refusal);
    const applied = await changeRun(app, view, change.fields, change.raise);
    if (!applied) continue;
    const run_id = taskId(name.graph, name.partition, nodeName, applied.raised.get(nodeName) ?? 0);
    return recordRequest(app, { ...request, vars }, { kind: "rerun", run_id }, applied);
  }
}
