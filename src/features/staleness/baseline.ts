// Keeps each graph's baseline: the files, variables and helpers that existed when this version first saw the graph.
// Results in the first release's format 1 do not list their own, and are compared with these instead. So an upgrade
// makes nothing stale, and every later edit counts.

import { type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import type {
  Baseline,
  Directories,
  GraphRecord,
  Hashes,
  NodeBaseline,
  TracedFiles,
} from "../../core/records/records.js";
import { blobNames, keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { sha256 } from "../../core/runs/ids.js";
import { codeHashes } from "../../core/staleness/fingerprint.js";
import { hashesIn, withHashes } from "../../core/staleness/traced-files.js";
import { DeniedError } from "../../storage/contract/errors.js";
import { getValue } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { reachable } from "../../util/collections/reachable.js";
import { ignoring } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { publishedDirs } from "../publishing/published.js";
import { ExpectedFiles } from "./expected-files.js";
import { isLogFile } from "./file-writers.js";
import { TaskEnvironment, variablesOf } from "./task-environment.js";

/** Returns the hashes of the published shipped files. A daemon used those copies, and the originals may differ. */
async function publishedCopies({ records }: AppContext, graph: string): Promise<Hashes | undefined> {
  const hash = (await records.getGraph(graph))?.definition;
  const shipped = hash && (await records.definitions.tryGet(hash))?.shipped;
  return shipped ? records.definitions.hashesOfFiles(shipped.hash).catch(ignoreUnreadable) : undefined;
}

/** Drops the data files that an upstream node names too. The upstream's version already stands for them. */
function withoutUpstreams(
  found: TracedFiles | undefined,
  node: Node,
  nodes: ReadonlyMap<string, NodeBaseline>,
): TracedFiles | undefined {
  if (!found?.data) return found;
  // A command's text does not show whether the node itself writes a log.
  const data = Object.fromEntries(Object.entries(found.data).filter(([name]) => !isLogFile(name)));
  for (const upstream of reachable([node], ({ inputs }) => inputs.filter(({ cutoff }) => !cutoff))) {
    const theirs = upstream === node ? undefined : nodes.get(upstream.name)?.found;
    for (const name of [...Object.keys(theirs?.data ?? {}), ...(theirs?.wrote ?? [])]) delete data[name];
  }
  return { ...found, data };
}

/** Adds what the baseline lacks for this definition and environment. Returns `old` itself if it lacks nothing. */
async function completeBaseline(
  app: AppContext,
  graph: Graph,
  dirs: Directories,
  old: Baseline | undefined,
): Promise<Baseline> {
  const expected = new ExpectedFiles(app, graph, dirs);
  const nodes = new Map<string, NodeBaseline>(old?.nodes);
  let isNew = !old;
  const isLacking = (node: Node): boolean => {
    const [known, { code, helpers, reach }] = [nodes.get(node.name), codeHashes(graph, node)];
    // A published definition in format 1 has no `reach`, so it is filled in once a file with the same code has one.
    return old ? known?.code === code && known.helpers === helpers && !known.reach && reach !== undefined : true;
  };
  for (const node of inOrder(graph).filter(isLacking)) {
    const { found, guesses } = await expected.of(node);
    const earlier = hashesIn(nodes.get(node.name)?.found);
    nodes.set(node.name, {
      ...codeHashes(graph, node),
      found: withoutUpstreams(withHashes(found, earlier), node, nodes),
      guesses,
    });
    isNew = true;
  }
  const environment = new TaskEnvironment(app, graph, dirs);
  const side = environment.isPublished ? "published_env" : "env";
  const env: Record<string, string> = { ...old?.[side] };
  for (const name of variablesOf(graph).filter((each) => !Object.hasOwn(env, each))) {
    const [hash] = await environment.hashesOf(name);
    if (hash !== undefined) [env[name], isNew] = [hash, true];
  }
  if (old && !isNew) return old;
  const first = old ?? { at_ms: app.platform.clock.now(), shipped: await publishedCopies(app, graph.name) };
  return { ...first, [side]: env, nodes: [...nodes] };
}

/** Returns a graph's baseline, creating it if need be. A caller who may not write gets one that is not stored. */
export async function baselineOf(
  app: AppContext,
  graph: Graph,
  dirs: Directories,
  reimported?: Baseline["reimported"],
): Promise<Baseline> {
  const { baselines, blobs } = app.records;
  const key = storeKeys.baseline(graph.name);
  for (;;) {
    const stored = await baselines.get(key);
    const text = stored && (await getValue(blobs, stored.value.blob).catch(ignoreUnreadable));
    const old: Baseline | undefined = text === undefined ? undefined : JSON.parse(text);
    const taken = await completeBaseline(app, graph, dirs, old);
    const whole = stored && !old ? ({ ...taken, is_lost: true } as const) : taken;
    const baseline = reimported ? { ...whole, reimported: { ...reimported, ...whole.reimported } } : whole;
    if (baseline === old) return old;
    const bytes = Buffer.from(JSON.stringify(baseline));
    const blob = blobNames.baseline(sha256(bytes));
    const writing = blobs.put(blob, bytes).then(() => baselines.update(key, { blob }, stored?.revision ?? 0));
    if ((await writing.catch(ignoring(DeniedError))) !== "conflict") return baseline;
  }
}

async function needsBaseline({ records: { baselines, runs } }: AppContext, graph: string): Promise<boolean> {
  const [stored, [newest]] = await Promise.all([
    baselines.get(storeKeys.baseline(graph)),
    runs.list({ pattern: keyPatterns.runs(graph), reverse: true, limit: 1 }),
  ]);
  return stored !== undefined || (newest !== undefined && newest.value.format === undefined);
}

/** Stores a graph's baseline if it needs one. A new run calls this, so that every edit after that run counts. */
export async function ensureBaseline(app: AppContext, graph: Graph, dirs: Directories): Promise<void> {
  if (await needsBaseline(app, graph.name)) await baselineOf(app, graph, dirs);
}

/** Stores the baseline of a graph's published definition, before anything replaces that definition. */
export async function ensurePublishedBaseline(
  app: AppContext,
  name: string,
  { definition }: GraphRecord,
): Promise<void> {
  if (!(await needsBaseline(app, name))) return;
  const graph = await app.records.definitions.tryGet(definition);
  const dirs = graph && (await publishedDirs(app, graph, definition));
  if (dirs) await baselineOf(app, graph, dirs).catch(ignoreUnreadable);
}

export async function ensurePublishedBaselines(app: AppContext): Promise<void> {
  for await (const page of app.records.graphs.scan(keyPatterns.graphs))
    await Promise.all(page.map(({ key, value }) => ensurePublishedBaseline(app, lastKeyPart(key), value)));
}
