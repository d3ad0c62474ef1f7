// Turns an attempt's trace into the traced files of its fingerprint.
import { relative, resolve } from "node:path";
import { joinEntryPath, profileEntryIn, splitEntryPath } from "../model/entry-paths.js";
import { isCodeFile } from "../model/file-kinds.js";
import { isWithin, nameOfPath } from "../model/file-names.js";
import { foundIn } from "../model/finder.js";
import { inDoubt, isDbtCall } from "../model/fingerprint.js";
import { readPatterns } from "../model/footprint.js";
import { tidied } from "../model/found.js";
import { functionOf, type Graph, type Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Hashes, Places, StoredFound } from "../model/records.js";
import type { RunRef } from "../model/task.js";
import { joinTraces, type Trace } from "../model/trace.js";
import type { World } from "../model/world.js";
import { unlessUnreadable } from "../records/definitions.js";
import { loadFound, ProjectFiles, storeFound } from "../records/found.js";
import type { Records } from "../records/records.js";

export interface Traced {
  readonly graph: Graph;
  readonly node: Node;
  readonly run: RunRef;
  readonly places: Places;
  readonly startedAtMs: number;
  readonly trace: Trace | undefined;
}

/** Returns false for the usual task that uses no file, so that it skips the rest of this work. */
export const mayHaveFound = (graph: Graph, node: Node, trace: Trace | undefined): boolean =>
  Boolean(trace?.accesses.length || trace?.unseen || trace?.objects || functionOf(graph, node)?.native);

/** Adds the data files that a function's code mentions, if it uses an addon, whose reads cannot be traced. */
async function withMentions({ disk }: World, { graph, node, places, trace }: Traced): Promise<Trace> {
  const { native, loads = [], mentions = [] } = functionOf(graph, node) ?? {};
  if (!native) return joinTraces(trace);
  const paths = [...loads, ...mentions].filter((path) => !isCodeFile(path));
  const mentioned = await disk.scan({ paths, folders: [places.work, places.dir], use: "mentioned" });
  return joinTraces(trace, { ...mentioned, unseen: "data" });
}

/** Returns the files that `freshet dbt` reports and `reads` lacks. An undeclared entry counts as its whole file. */
function undeclared({ disk }: World, { node, run, places, trace }: Traced): Trace {
  const declared = readPatterns(node, run, places).map((pattern) => {
    const { path, entries } = splitEntryPath(pattern) ?? { path: pattern };
    const [whole, matches] = [resolve(places.dir, path), path.includes("*") ? disk.matcher(path) : () => false];
    const holds = (file: string): boolean => isWithin(whole, file) || matches(relative(places.dir, file));
    return { holds, entries: entries && new Set(entries) };
  });
  const accesses = (trace?.accesses ?? []).flatMap((access) => {
    const { path, entries: [entry = ""] = [] } = splitEntryPath(access.path) ?? { path: access.path };
    const isDeclared = declared.some(
      (each) =>
        each.holds(path) && (!each.entries || (entry !== "" && (each.entries.has(entry) || each.entries.has("all")))),
    );
    return isDeclared || profileEntryIn(access.path) ? [] : { ...access, path };
  });
  return { accesses };
}

/** Hashes the entries of dbt's profiles that `freshet dbt` reports. They count as code. */
async function profilesOf(
  { disk, clock }: World,
  files: ProjectFiles,
  { places, trace, startedAtMs }: Traced,
): Promise<Hashes> {
  const hashes: Record<string, string> = {};
  for (const { path, entry } of trace?.accesses.flatMap((access) => profileEntryIn(access.path) ?? []) ?? []) {
    // The task reports real paths.
    const root = [places.dir, places.work].find((each) => isWithin(disk.realPath(each), path));
    const known = root === undefined ? path : root + path.slice(disk.realPath(root).length);
    const name = joinEntryPath({ path: nameOfPath(known, places), entries: [entry] });
    const { modifiedMs = 0 } = disk.stat(path) ?? {};
    const hasChanged = modifiedMs > startedAtMs && modifiedMs <= clock.now();
    hashes[name] = hasChanged ? inDoubt : await files.hashOf(name);
  }
  return hashes;
}

export async function storeFoundFiles(records: Records, world: World, traced: Traced): Promise<StoredFound> {
  const { graph, node, run, places, startedAtMs } = traced;
  const files = new ProjectFiles(world.disk, records.definitions, graph, places);
  let fromUpstreams: Promise<Set<string>> | undefined;
  const writtenBy = async (input: Node): Promise<readonly string[]> => {
    const record = (await records.outcomes.get(keys.record(run, input)))?.value;
    return (await loadFound(records.blobs, record?.fingerprint).catch(unlessUnreadable))?.wrote ?? [];
  };
  const found = await foundIn(isDbtCall(node.params) ? undeclared(world, traced) : await withMentions(world, traced), {
    disk: world.disk,
    places,
    run,
    startedAtMs,
    endedAtMs: world.clock.now(),
    shipped: () => files.shipped(),
    async isFromUpstream(name) {
      const covering = node.inputs.filter(({ cutoff }) => !cutoff);
      fromUpstreams ??= Promise.all(covering.map(writtenBy)).then((all) => new Set(all.flat()));
      return (await fromUpstreams).has(name);
    },
  });
  const code = isDbtCall(node.params) && { ...found?.code, ...(await profilesOf(world, files, traced)) };
  return storeFound(records.blobs, run.id, code ? tidied({ ...found, code }) : found);
}
