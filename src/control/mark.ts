// The `mark` operation is a rerun whose outcome is given. It stores the marks with the run, and a scheduler then writes
// the nodes' results.
import type { Definition } from "../definition/definition.js";
import { fingerprintOf, plainVersion, versionOf } from "../model/fingerprint.js";
import { type Graph, type Node, reachable, unknownNode } from "../model/graph.js";
import type { Json } from "../model/json.js";
import { keys, runLabel } from "../model/keys.js";
import type { Mark, Places, RunName, RunRecord, StoredOutput } from "../model/records.js";
import { rerunScope, staysIn } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import { unready } from "../model/staleness.js";
import type { RunRef } from "../model/task.js";
import { storeFound } from "../records/found.js";
import { storeMarks, storeOutput } from "../records/values.js";
import type { Control } from "./control.js";
import { effectOf, effectOfNew, type RunEffect } from "./effect.js";
import { noSuchRun, readRun } from "./find.js";
import { ownershipRefusal, ownOrRefuse } from "./owners.js";
import { placesOfRun, publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { changedSincePreview, differs, type Previewed } from "./preview.js";
import { livingWorkers } from "./status.js";
import { type Applied, type Asker, changeRun, newRun, noteEpoch, writeRun } from "./verb.js";
import type { Change } from "./view-after.js";

type Published = Pick<Definition, "graph" | "hash">;

export interface Marking extends Previewed {
  /** The node to mark. By default, every node that has not succeeded is marked. */
  readonly node: string | undefined;
  readonly output: Json;
  /** The definition to use if the partition has no run. */
  readonly published: Published | undefined;
}

/** A refusal, or how many nodes were marked. */
export type Marked = string | number;

/** Returns the nodes that have not succeeded, without the failure handlers that a healthy run skips. */
function unmadeNodes(graph: Graph, view: RunView | undefined): Node[] {
  const isIdle = (node: Node): boolean => !view?.currentRecordOf(node) && !view?.openClaimOf(node);
  const handlers = graph.nodes.filter(
    (node) => node.rule === "one_failed" && node.upstreams.length > 0 && isIdle(node),
  );
  const skipped = reachable(handlers, ({ dependents }) =>
    dependents.filter((node) => node.rule === "all_succeeded" && isIdle(node)),
  );
  return graph.nodes.filter(
    (node) => !skipped.has(node) && !["succeeded", "skipped"].includes(view?.stateOf(node) ?? ""),
  );
}

function chosenNodes(graph: Graph, view: RunView | undefined, name: string | undefined): Node[] | string {
  if (name === undefined) return unmadeNodes(graph, view);
  const node = graph.byName.get(name);
  return node ? [node] : unknownNode(graph, name);
}

/** Returns the nodes to rerun after a mark: those that used the node's old output, or may be about to. */
function alsoRaised(view: RunView, node: Node): Node[] {
  const status = view.currentRecordOf(node)?.status;
  if (status === "failed" || status === "cancelled") return [];
  return [...rerunScope(node, true, staysIn(view))].filter(
    (each) => status === "succeeded" || !view.currentRecordOf(each),
  );
}

async function runningRefusal(control: Control, view: RunView, nodes: readonly Node[]): Promise<string | undefined> {
  const living = await livingWorkers(control, view);
  const running = nodes.find((node) =>
    [...(view.running.get(node) ?? [])].some((member) => {
      const claim = view.claimOf(node, member)?.value;
      return claim?.state === "running" && living.has(claim.worker);
    }),
  );
  return running && `${running.name} of ${runLabel(view.ref)} is running; let it end, or cancel the run first`;
}

/**
 * Builds marks with fingerprints of the current code and inputs. If the directories are unknown, they list no files.
 */
async function marksFor(
  control: Control,
  { graph, places, run, view }: { graph: Graph; places: Places | undefined; run: RunRef; view?: RunView },
  nodes: readonly Node[],
  stored: StoredOutput,
): Promise<Map<string, Mark>> {
  const planner = new Planner(control, graph, places ?? { dir: "/", work: "/" });
  const counts = new Map(nodes.map((node) => [node, view ? view.countOf(node) + 1 : 0]));
  const marks = new Map<string, Mark>();
  for (const [node, rerun] of counts) {
    const inputs = node.inputs.flatMap((input) => {
      const [count, record] = [counts.get(input), view?.currentRecordOf(input)];
      const version = count === undefined ? record && versionOf(record) : plainVersion(run.id, count);
      return version === undefined ? [] : { node: input.name, version };
    });
    for (const source of node.sources)
      inputs.push({ node: source.name, version: (await planner.sourceFacts(source, run))?.version ?? unready });
    const reads = places && node.reads.length > 0 ? await planner.readsOf(node, run) : undefined;
    const expected = places && (await planner.expected.of(node, run));
    const fingerprint = {
      ...fingerprintOf(graph, node, inputs, reads, run.vars),
      ...(await storeFound(control.records.blobs, run.id, expected?.found)),
      env: await planner.used.environment.current(node),
    };
    marks.set(node.name, { rerun, fingerprint, ...stored });
  }
  return marks;
}

type Attempt = Promise<{ readonly applied: Applied | undefined; readonly nodes: number } | Marked>;

/** Returns the nodes to mark and the resulting change, or a refusal. */
async function decide(
  control: Control,
  view: RunView,
  node: string | undefined,
): Promise<(Change & { readonly nodes: readonly Node[] }) | string> {
  const nodes = chosenNodes(view.graph, view, node);
  if (typeof nodes === "string") return nodes;
  const refusal = nodes.length > 0 && (await runningRefusal(control, view, nodes));
  if (refusal) return refusal;
  const raise = new Set([...nodes, ...(node === undefined ? [] : nodes.flatMap((each) => alsoRaised(view, each)))]);
  return {
    nodes,
    graph: view.graph,
    fields: { state: "active", only: node === undefined ? undefined : view.run.only },
    raise: Array.from(raise, ({ name }) => name),
    marked: nodes.map(({ name }) => name),
  };
}

/** Builds the run for a mark. Marking one node creates a partial run, so that nothing else starts. */
const runFor = (control: Control, name: RunName, published: Published, node: string | undefined): RunRecord => ({
  ...newRun(control, published, name.partition),
  only: node === undefined ? undefined : [],
});

/** Returns what marking a node would do, or a refusal. `from` is the run, or the definition if there is no run. */
export async function markEffect(
  control: Control,
  name: RunName,
  from: RunView | Published,
  node: string,
): Promise<RunEffect | string> {
  const refusal = await ownershipRefusal(control, from.graph);
  if (refusal) return refusal;
  if ("hash" in from) return effectOfNew(control, name, from.graph, runFor(control, name, from, node), [node]);
  const change = await decide(control, from, node);
  return typeof change === "string" ? change : effectOf(control, from, change);
}

async function markExisting(control: Control, view: RunView, marking: Marking): Attempt {
  const { blobs } = control.records;
  const change = await decide(control, view, marking.node);
  if (typeof change === "string") return change;
  const { nodes } = change;
  if (nodes.length === 0) return 0;
  if (marking.preview !== undefined && differs(marking, (await effectOf(control, view, change)).preview))
    return changedSincePreview(runLabel(view.ref));
  const refusal = await ownOrRefuse(control, view.graph);
  if (refusal) return refusal;
  const marks = new Map<string, Mark>();
  for (const each of view.graph.nodes) {
    const unrecorded = !view.currentRecordOf(each) && view.markOf(each);
    if (unrecorded) marks.set(each.name, unrecorded);
  }
  const stored = await storeOutput(blobs, view.run.id, marking.output);
  const subject = { graph: view.graph, places: await placesOfRun(control, view.graph, view.run), run: view.ref, view };
  for (const entry of await marksFor(control, subject, nodes, stored)) marks.set(...entry);
  const fields = { ...change.fields, marks: await storeMarks(blobs, view.run.id, marks) };
  return { applied: await changeRun(control, view, fields, change.raise), nodes: nodes.length };
}

async function markNew(control: Control, name: RunName, marking: Marking): Attempt {
  const { node, output, published } = marking;
  const { blobs, runs } = control.records;
  const stored = await runs.get(keys.run(name));
  if (stored && stored.value.state !== "expired") return { applied: undefined, nodes: 0 };
  if (stored) return node === undefined && stored.value.ended_as === "complete" ? 0 : noSuchRun(control, name);
  if (!published)
    return `there is no run ${runLabel(name)}, and its graph is not published; run "freshet publish FILE" first`;
  if (node === undefined && published.graph.byName.has(name.partition)) {
    return `${name.partition} is a node, and a partition comes first; write mark GRAPH PARTITION NODE`;
  }
  const nodes = chosenNodes(published.graph, undefined, node);
  if (typeof nodes === "string") return nodes;
  const fresh = runFor(control, name, published, node);
  const { graph, hash } = published;
  const marked = nodes.map((each) => each.name);
  if (
    marking.preview !== undefined &&
    differs(marking, (await effectOfNew(control, name, graph, fresh, marked)).preview)
  )
    return changedSincePreview(runLabel(name));
  const refusal = await ownOrRefuse(control, graph);
  if (refusal) return refusal;
  const subject = {
    graph,
    places: await publishedPlaces(control, graph, hash),
    run: { ...name, id: fresh.id, bounds: fresh.bounds, vars: fresh.vars },
  };
  const marks = await storeMarks(
    blobs,
    fresh.id,
    await marksFor(control, subject, nodes, await storeOutput(blobs, fresh.id, output)),
  );
  const run = { ...fresh, marks };
  const applied = (await writeRun(control, name, run, 0)) ? { run, raised: new Map() } : undefined;
  return { applied, nodes: nodes.length };
}

export async function markRun(control: Control, name: RunName, marking: Marking, asker: Asker): Promise<Marked> {
  for (;;) {
    const view = await readRun(control, name);
    const result = await (view ? markExisting(control, view, marking) : markNew(control, name, marking));
    if (typeof result !== "object") return result;
    if (!result.applied) continue;
    await noteEpoch(control, asker, result.applied);
    return result.nodes;
  }
}
