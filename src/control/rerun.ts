import { type Node, unknownNode } from "../model/graph.js";
import { taskId } from "../model/ids.js";
import type { RunName, RunRecord } from "../model/records.js";
import { rerunRefusal, rerunScope } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { ownershipRefusal } from "./owners.js";
import { planMove } from "./prepare-run.js";
import { graphRecord, notPublished } from "./published.js";
import { changeRun, leaveReceipt, type Receipt, refuse } from "./verb.js";

/** What is to change, or a refusal. */
type Attempt = Promise<{ readonly fields: Partial<RunRecord>; readonly raise: readonly string[] } | string>;

async function fromOwnDefinition(control: Control, view: RunView, nodeName: string): Attempt {
  const node = view.graph.byName.get(nodeName);
  if (!node) return unknownNode(view.graph, nodeName);
  const refusal = rerunRefusal(view, node) ?? (await ownershipRefusal(control, view.graph));
  const raise = Array.from(rerunScope(node, view.stateOf(node) === "succeeded"), (each) => each.name);
  return refusal ?? { fields: { state: "active" }, raise };
}

async function fromPublished(control: Control, view: RunView, nodeName: string): Attempt {
  const hash = (await graphRecord(control, view.ref.graph))?.value.definition;
  if (hash === undefined) return notPublished(control, view.ref.graph);
  if (hash === view.run.definition) return fromOwnDefinition(control, view, nodeName);
  const graph = await control.records.definitions.get(hash);
  const [node, own] = [graph.byName.get(nodeName), view.graph.byName.get(nodeName)];
  if (!node) return unknownNode(graph, nodeName);
  const needs = ({ rule, upstreams }: Node): string => [rule, ...upstreams.map(({ name }) => name)].join();
  // One that is under way starts over, but one that cannot run would not run from the new definition either.
  const isHeldUp = own && needs(own) === needs(node) && ["blocked", "skipped", "omitted"].includes(view.stateOf(own));
  const refusal = (isHeldUp ? rerunRefusal(view, own) : undefined) ?? (await ownershipRefusal(control, graph));
  if (refusal) return refusal;
  const only = view.run.only && [...new Set([...view.run.only, nodeName])];
  const remake = await planMove(control, view, {
    definition: { graph, hash },
    partition: view.ref.partition,
    rerun: [nodeName],
  });
  return { fields: { ...remake?.fields, only }, raise: remake?.raise ?? [] };
}

const decide = (control: Control, view: RunView, node: string, latest: boolean): Attempt =>
  (latest ? fromPublished : fromOwnDefinition)(control, view, node);

/** The nodes that a rerun would make again, or why it would be refused. It changes nothing. */
export async function rerunEffect(
  control: Control,
  view: RunView,
  node: string,
  latest: boolean,
): Promise<readonly string[] | string> {
  const change = await decide(control, view, node, latest);
  return typeof change === "string" ? change : change.raise;
}

/** Has a node made again: from the run's own definition, or from the `latest` that is published. */
export async function rerun(control: Control, name: RunName, nodeName: string, latest = false): Promise<Receipt> {
  const request = { kind: "rerun", graph: name.graph, partition: name.partition, node: nodeName } as const;
  for (;;) {
    const view = await readRun(control, name);
    if (!view) return refuse(control, request, await noSuchRun(control, name));
    const change = await decide(control, view, nodeName, latest);
    if (typeof change === "string") return refuse(control, request, change);
    const applied = await changeRun(control, view, change.fields, change.raise);
    if (!applied) continue;
    const run_id = taskId(name.graph, name.partition, nodeName, applied.raised.get(nodeName) ?? 0);
    return leaveReceipt(control, request, { kind: "rerun", run_id }, applied);
  }
}
