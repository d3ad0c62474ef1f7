import { asWritten, type Graph, type Node, nodeNamed, unknownNode } from "../../core/graph/graph.js";
import { checkVars, refuseSecretsIn, type Vars } from "../../core/graph/vars.js";
import type { RunName } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { taskId } from "../../core/runs/ids.js";
import { keepsOutcomeIn, namedAfterRerun, rerunRefusal, rerunScope } from "../../core/runs/reruns.js";
import { awaitingRestoration } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import { ownershipRefusal, ownOrRefuse } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { findGraph } from "../graphs/outline.js";
import { type Effect, wholeEffectOf } from "../previews/effect.js";
import type { RunChange } from "../previews/predictor.js";
import { type Previewed, previewRefusal } from "../previews/preview.js";
import { findPublished, notPublishedMessage } from "../publishing/published.js";
import { findRun, noSuchRunMessage, readRun } from "./find.js";
import { changeRun, operate, type Receipt, recordRequest } from "./operation.js";
import { isBeingEdited } from "./start.js";
import { planUpdate } from "./submit.js";

export interface RerunOptions extends Previewed {
  /** Uses the published definition instead of the run's own. Defaults to true under `dev`, to show edits. */
  readonly latest?: boolean;
  readonly vars?: Vars;
}

/** Returns the graph whose nodes and variables a rerun may name. `view` saves reading the run. @throws NotFoundError */
export async function rerunGraph(
  app: AppContext,
  name: RunName,
  latest: boolean | undefined,
  view?: RunView,
): Promise<Graph> {
  if (latest ?? (await isBeingEdited(app, name.graph))) return findGraph(app, name.graph);
  return (view ?? (await findRun(app, name.graph, name.partition))).graph;
}

/** Returns the change to write, or a refusal. */
async function decide(
  app: AppContext,
  view: RunView,
  nodeName: string,
  options: RerunOptions,
): Promise<RunChange | string> {
  const { run, ref } = view;
  const latest = options.latest ?? (await isBeingEdited(app, ref.graph));
  const definition = latest ? await findPublished(app, ref.graph) : { graph: view.graph, hash: run.definition };
  if (!definition) return notPublishedMessage(app, ref.graph);
  const { graph } = definition;
  const isOwn = definition.hash === run.definition;
  const node = graph.byName.get(nodeName);
  if (!node) return unknownNode(graph, nodeName);
  const own = view.graph.byId.get(node.id);
  const needs = ({ rule, upstreams }: Node): string => [rule, ...upstreams.map(({ id }) => id)].join();
  // A new definition restarts an active node, but cannot unblock one whose upstreams and rule are the same.
  const isBlocked = own && needs(own) === needs(node) && ["blocked", "skipped", "omitted"].includes(view.stateOf(own));
  const refusal = own && (isOwn || isBlocked) && rerunRefusal(view, own);
  if (refusal) return refusal;
  const vars = checkVars(graph, options.vars);
  if (own && isOwn && !vars) {
    const scope = rerunScope(own, view.stateOf(own) === "succeeded", keepsOutcomeIn(view));
    const fields = { state: "active", named: namedAfterRerun(view, [own]) } as const;
    return {
      graph: view.graph,
      fields,
      raise: Array.from(new Set([...scope, ...awaitingRestoration(view)]), ({ id }) => id),
    };
  }
  refuseSecretsIn(vars, graph.secrets, app.platform.env);
  const origin = isOwn && { file: run.file, work: run.work };
  const update = await planUpdate(app, view, {
    definition,
    partition: ref.partition,
    rerun: [node.name],
    vars,
    ...origin,
  });
  const only = run.only && [...new Set([...run.only, node.id])];
  return { graph, fields: { ...update?.fields, only }, raise: update?.raise ?? [] };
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

export async function rerun(
  app: AppContext,
  name: RunName,
  nodeName: string,
  options: RerunOptions = {},
): Promise<Receipt> {
  const { latest, vars } = options;
  const request = { kind: "rerun", graph: name.graph, partition: name.partition, node: nodeName, latest } as const;
  return operate(app, request, async () => {
    const view = await readRun(app, name);
    if (!view) return noSuchRunMessage(app, name);
    const change = await decide(app, view, nodeName, options);
    if (typeof change === "string") return change;
    const refusal =
      (await previewRefusal(options, runLabel(name), () => wholeEffectOf(app, view, change))) ??
      (await ownOrRefuse(app, change.graph));
    if (refusal) return refusal;
    const written = await changeRun(app, view, change.fields, change.raise);
    if (!written) return undefined;
    const node = asWritten(change.graph, nodeNamed(change.graph, nodeName));
    const run_id = taskId(name.graph, name.partition, node.name, written.raised.get(node.id) ?? 0);
    return recordRequest(app, { ...request, vars }, { kind: "rerun", run_id }, written);
  });
}
