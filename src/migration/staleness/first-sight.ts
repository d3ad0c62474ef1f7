// Fills in a graph's baseline from its files and its environment, as they are when they are first seen.

import { type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import type { Directories, TracedFiles } from "../../core/records/records.js";
import { fingerprintedEnv } from "../../core/staleness/environment.js";
import { originOf } from "../../core/staleness/file-names.js";
import { codeHashes, isSameCode } from "../../core/staleness/fingerprint.js";
import { hashesIn, withHashes } from "../../core/staleness/traced-files.js";
import type { RecordsContext } from "../../features/context.js";
import { ExpectedFiles } from "../../features/staleness/expected-files.js";
import { isLogFile } from "../../features/staleness/file-writers.js";
import { TaskEnvironment } from "../../features/staleness/task-environment.js";
import { reachable } from "../../util/collections/reachable.js";
import type { Baseline, NodeFiles } from "./baseline.js";
import { hashGuessed } from "./guessed-files.js";
import { oldCodeKey } from "./old-code.js";

type FilesById = Map<string, NodeFiles | undefined>;

export const filesById = ({ nodes }: Baseline): FilesById => new Map(nodes.map(([id, files]) => [id, files]));

export const envFieldOf = ({ isPublished }: Directories): "env" | "published_env" =>
  isPublished ? "published_env" : "env";

/** Drops the data files that an upstream node names too. The upstream's version already stands for them. */
function withoutUpstreams(found: TracedFiles | undefined, node: Node, nodes: FilesById): TracedFiles | undefined {
  if (!found?.data) return found;
  // A command's text does not show whether the node itself writes a log.
  const data = Object.fromEntries(Object.entries(found.data).filter(([name]) => !isLogFile(name)));
  for (const upstream of reachable([node], ({ inputs }) => inputs.filter(({ cutoff }) => !cutoff))) {
    const theirs = upstream === node ? undefined : nodes.get(upstream.id)?.found;
    for (const name of [...Object.keys(theirs?.data ?? {}), ...(theirs?.wrote ?? [])]) delete data[name];
  }
  return { ...found, data };
}

/** Adds the files of the nodes that have old results. */
export async function withFiles(
  app: RecordsContext,
  baseline: Baseline,
  graph: Graph,
  dirs: Directories,
): Promise<Baseline> {
  // A machine that lacks the graph's folder would record that it uses no files. Callers give the root for "unknown".
  if (originOf(dirs) === "/" || !app.platform.disk.stat(originOf(dirs))) return baseline;
  const nodes = filesById(baseline);
  const isLacking = (node: Node): boolean => {
    const known = nodes.get(node.id);
    if (!known) return nodes.has(node.id);
    // The same code from a file says which of an old definition's files belong to this function.
    const present = known.old_code && baseline.codes[known.old_code];
    return present ? isSameCode(present, codeHashes(graph, node)) : false;
  };
  const lacking = inOrder(graph).filter(isLacking);
  if (lacking.length === 0) return baseline;
  const expected = new ExpectedFiles(app, graph, dirs);
  const nowMs = app.platform.clock.now();
  for (const node of lacking) {
    const [known, { found, guesses }] = [nodes.get(node.id), await expected.of(node)];
    nodes.set(node.id, {
      at_ms: known?.at_ms ?? nowMs,
      found: withoutUpstreams(withHashes(found, hashesIn(known?.found)), node, nodes),
      guesses,
      guessed: known ? known.guessed : await hashGuessed(app.platform.disk, guesses, dirs),
      old_code: oldCodeKey(graph, node),
    });
  }
  return { ...baseline, nodes: [...nodes].map(([id, files]) => (files ? [id, files] : [id])) };
}

/** Adds the environment variables of the nodes that have old results. */
export async function withVariables(
  app: RecordsContext,
  baseline: Baseline,
  graph: Graph,
  dirs: Directories,
): Promise<Baseline> {
  const [environment, field] = [new TaskEnvironment(app, graph, dirs), envFieldOf(dirs)];
  const nodes = baseline.nodes.flatMap(([id]) => graph.byId.get(id) ?? []);
  const added: [name: string, hash: string][] = [];
  for (const name of new Set(nodes.flatMap((node) => fingerprintedEnv(graph, node)))) {
    const [hash] = Object.hasOwn(baseline[field] ?? {}, name) ? [] : await environment.hashesOf(name);
    if (hash !== undefined) added.push([name, hash]);
  }
  return added.length > 0 ? { ...baseline, [field]: { ...baseline[field], ...Object.fromEntries(added) } } : baseline;
}
