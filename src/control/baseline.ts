// A result in format 1 does not list the files, variables and helpers that it depends on. A graph's baseline stands in:
// it records those that exist when this version first sees the graph. So an upgrade makes nothing stale, and every
// later edit counts.
import { codeOf } from "../model/fingerprint.js";
import { hashesIn, withHashes } from "../model/found.js";
import { type Graph, inOrder, type Node, reachable } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import { blobNames, keys, lastName, patterns } from "../model/keys.js";
import type { Baseline, Found, GraphRecord, Hashes, NodeBaseline, Places } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import { ProjectFiles } from "../records/found.js";
import { getValue } from "../records/values.js";
import type { Control } from "./control.js";
import { ExpectedFiles } from "./expected-files.js";
import { publishedPlaces } from "./places.js";
import { TaskEnvironment, unlessDenied, variablesOf } from "./task-environment.js";

/** Returns the hashes of the published shipped files. A daemon used those copies, and the originals may differ. */
async function publishedCopies({ records }: Control, graph: string): Promise<Hashes | undefined> {
  const hash = (await records.graphs.get(keys.graph(graph)))?.value.definition;
  const shipped = hash && (await records.definitions.get(hash).catch(unlessUnreadable))?.shipped;
  return shipped ? records.definitions.hashesOfFiles(shipped.hash).catch(unlessUnreadable) : undefined;
}

/** Drops the data files that an upstream node names too. The upstream's version already stands for them. */
function withoutUpstreams(
  found: Found | undefined,
  node: Node,
  nodes: ReadonlyMap<string, NodeBaseline>,
): Found | undefined {
  if (!found?.data) return found;
  // A command's text does not show whether the node itself writes a log.
  const data = Object.fromEntries(Object.entries(found.data).filter(([name]) => !name.endsWith(".log")));
  for (const upstream of reachable([node], ({ inputs }) => inputs.filter(({ cutoff }) => !cutoff))) {
    const theirs = upstream === node ? undefined : nodes.get(upstream.name)?.found;
    for (const name of [...Object.keys(theirs?.data ?? {}), ...(theirs?.wrote ?? [])]) delete data[name];
  }
  return { ...found, data };
}

/** Adds what the baseline lacks for this definition and environment. Returns `old` itself if it lacks nothing. */
async function filled(control: Control, graph: Graph, places: Places, old: Baseline | undefined): Promise<Baseline> {
  const { records, world } = control;
  const expected = new ExpectedFiles(
    control,
    graph,
    places,
    new ProjectFiles(world.disk, records.definitions, graph, places),
  );
  const nodes = new Map<string, NodeBaseline>(old?.nodes);
  let isNew = !old;
  const isLacking = (node: Node): boolean => {
    const [known, { code, helpers, reach }] = [nodes.get(node.name), codeOf(graph, node)];
    // A published definition in format 1 has no `reach`, so it is filled in once a file with the same code has one.
    return old ? known?.code === code && known.helpers === helpers && !known.reach && reach !== undefined : true;
  };
  for (const node of inOrder(graph).filter(isLacking)) {
    const { found, guesses } = await expected.of(node);
    const earlier = hashesIn(nodes.get(node.name)?.found);
    nodes.set(node.name, {
      ...codeOf(graph, node),
      found: withoutUpstreams(withHashes(found, earlier), node, nodes),
      guesses,
    });
    isNew = true;
  }
  const environment = new TaskEnvironment(control, graph, places.isPublished === true);
  const side = environment.isPublished ? "published_env" : "env";
  const env: Record<string, string> = { ...old?.[side] };
  for (const name of variablesOf(graph).filter((each) => !Object.hasOwn(env, each))) {
    const [hash] = await environment.hashesOf(name);
    if (hash !== undefined) [env[name], isNew] = [hash, true];
  }
  if (old && !isNew) return old;
  const first = old ?? { at_ms: world.clock.now(), shipped: await publishedCopies(control, graph.name) };
  return { ...first, [side]: env, nodes: [...nodes] };
}

/** Returns a graph's baseline, creating it if need be. A caller who may not write gets one that is not stored. */
export async function baselineOf(
  control: Control,
  graph: Graph,
  places: Places,
  reimported?: Baseline["reimported"],
): Promise<Baseline> {
  const { baselines, blobs } = control.records;
  const key = keys.baseline(graph.name);
  for (;;) {
    const stored = await baselines.get(key);
    const text = stored && (await getValue(blobs, stored.value.blob).catch(unlessUnreadable));
    const old: Baseline | undefined = text === undefined ? undefined : JSON.parse(text);
    const taken = await filled(control, graph, places, old);
    const whole = stored && !old ? ({ ...taken, is_lost: true } as const) : taken;
    const baseline = reimported ? { ...whole, reimported: { ...reimported, ...whole.reimported } } : whole;
    if (baseline === old) return old;
    const bytes = Buffer.from(JSON.stringify(baseline));
    const blob = blobNames.baseline(sha256(bytes));
    const writing = blobs.put(blob, bytes).then(() => baselines.update(key, { blob }, stored?.revision ?? 0));
    if ((await writing.catch(unlessDenied)) !== "conflict") return baseline;
  }
}

async function needsBaseline({ records: { baselines, runs } }: Control, graph: string): Promise<boolean> {
  const [stored, [newest]] = await Promise.all([
    baselines.get(keys.baseline(graph)),
    runs.list({ pattern: patterns.runs(graph), reverse: true, limit: 1 }),
  ]);
  return stored !== undefined || (newest !== undefined && newest.value.format === undefined);
}

/** Stores a graph's baseline if it needs one. A new run calls this, so that every edit after that run counts. */
export async function noteBaseline(control: Control, graph: Graph, places: Places): Promise<void> {
  if (await needsBaseline(control, graph.name)) await baselineOf(control, graph, places);
}

/** Stores the baseline of a graph's published definition, before anything replaces that definition. */
export async function notePublishedBaseline(
  control: Control,
  name: string,
  { definition }: GraphRecord,
): Promise<void> {
  if (!(await needsBaseline(control, name))) return;
  const graph = await control.records.definitions.get(definition).catch(unlessUnreadable);
  const places = graph && (await publishedPlaces(control, graph, definition));
  if (places) await baselineOf(control, graph, places).catch(unlessUnreadable);
}

export async function notePublishedBaselines(control: Control): Promise<void> {
  for await (const page of control.records.graphs.scan(patterns.graphs))
    await Promise.all(page.map(({ key, value }) => notePublishedBaseline(control, lastName(key), value)));
}
