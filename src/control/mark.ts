// A mark is a rerun whose outcome is given. The run's record names it, and a scheduler writes the nodes' records.
import type { Definition } from "../definition/definition.js";
import { fingerprintOf, plainVersion, versionOf } from "../model/fingerprint.js";
import { type Graph, type Node, reachable, unknownNode } from "../model/graph.js";
import type { Json } from "../model/json.js";
import { keys, runLabel } from "../model/keys.js";
import type { Mark, Places, RunName, StoredOutput } from "../model/records.js";
import { rerunScope, staysIn } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import { unready } from "../model/staleness.js";
import type { RunRef } from "../model/task.js";
import { storeFound } from "../records/found.js";
import { storeMarks, storeOutput } from "../records/values.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { ownOrRefuse } from "./owners.js";
import { placesOfRun, publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { livingWorkers } from "./status.js";
import { type Applied, type Asker, changeRun, newRun, noteEpoch, writeRun } from "./verb.js";

export interface Marking {
  /** Without one, every node that has not succeeded. */
  readonly node: string | undefined;
  readonly output: Json;
  /** For a partition that has no run. */
  readonly published: Pick<Definition, "graph" | "hash"> | undefined;
}

/** A refusal, or how many nodes were marked. */
export type Marked = string | number;

/** All but those that have succeeded, and the failure handlers that a healthy run skips. */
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

/** What was made from the node's earlier output is made again, and so is what may be about to start from it. */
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

/** A marked node counts as made from today's code and inputs. Where its files are not known, from none. */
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

/** The nodes that would be marked, and with them those that would be made again; or a refusal. It changes nothing. */
export async function markEffect(
  control: Control,
  view: RunView,
  node: string | undefined,
): Promise<{ readonly nodes: readonly Node[]; readonly raise: ReadonlySet<Node> } | string> {
  const nodes = chosenNodes(view.graph, view, node);
  if (typeof nodes === "string") return nodes;
  const refusal = nodes.length > 0 && (await runningRefusal(control, view, nodes));
  return (
    refusal || {
      nodes,
      raise: new Set([...nodes, ...(node === undefined ? [] : nodes.flatMap((each) => alsoRaised(view, each)))]),
    }
  );
}

async function markExisting(control: Control, view: RunView, { node, output }: Marking): Attempt {
  const { blobs } = control.records;
  const effect = await markEffect(control, view, node);
  if (typeof effect === "string") return effect;
  const { nodes, raise } = effect;
  if (nodes.length === 0) return 0;
  const refusal = await ownOrRefuse(control, view.graph);
  if (refusal) return refusal;
  const marks = new Map<string, Mark>();
  for (const each of view.graph.nodes) {
    const unrecorded = !view.currentRecordOf(each) && view.markOf(each);
    if (unrecorded) marks.set(each.name, unrecorded);
  }
  const stored = await storeOutput(blobs, view.run.id, output);
  const subject = { graph: view.graph, places: await placesOfRun(control, view.graph, view.run), run: view.ref, view };
  for (const entry of await marksFor(control, subject, nodes, stored)) marks.set(...entry);
  const only = node === undefined ? undefined : view.run.only;
  const fields = { state: "active", only, marks: await storeMarks(blobs, view.run.id, marks) } as const;
  const names = Array.from(raise, ({ name }) => name);
  return { applied: await changeRun(control, view, fields, names), nodes: nodes.length };
}

/** With one node it makes a partial run, so that nothing else starts. */
async function markNew(control: Control, name: RunName, { node, output, published }: Marking): Attempt {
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
  const refusal = await ownOrRefuse(control, published.graph);
  if (refusal) return refusal;
  const fresh = newRun(control, published, name.partition);
  const { graph, hash } = published;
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
  const run = { ...fresh, marks, only: node === undefined ? undefined : [] };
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
