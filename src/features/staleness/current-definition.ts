// Finds the current definition of a run's graph, against which the run is judged stale or up to date.

import type { Graph } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { Directories, RunName, RunRecord } from "../../core/records/records.js";
import { withPresentNames } from "../../storage/records/names.js";
import type { AppContext, HashedGraph } from "../context.js";
import { type CommandArgs, resumeArgs } from "../explain/explanation.js";
import { dirsOfRun, findPublished, publishedDirs } from "../publishing/published.js";

export interface CurrentDefinition extends HashedGraph {
  readonly dirs: Directories;
  /** The command that brings the run up to date with this definition. */
  readonly fix: CommandArgs;
  /** The command that declares the run's results right under this definition. */
  readonly accept: CommandArgs;
}

export type CurrentDefinitionOf = (name: RunName) => Promise<CurrentDefinition | undefined>;

export function commandsForFile(
  name: RunName,
  run: RunRecord,
  graph: Graph,
): Pick<CurrentDefinition, "fix" | "accept"> {
  const args = resumeArgs(name, run, graph);
  return { fix: [...args, "--stale"], accept: args.with(0, "accept") };
}

export async function currentPublished(app: AppContext, name: RunName): Promise<CurrentDefinition | undefined> {
  const published = await findPublished(app, name.graph);
  if (!published) return undefined;
  const [graph, { hash }] = [await withPresentNames(app.records, published.graph), published];
  const dirs = await publishedDirs(app, graph, hash);
  const { partition } = name;
  const [time, key] = [timeOf(partition), partitionKeyOf(partition)];
  const fix = (await app.records.getRun(name))?.bounds
    ? ["backfill", name.graph, "--from", time, "--to", time, ...(key ? ["--key", key] : []), "--stale"]
    : ["start", name.graph, partition, "--stale"];
  return dirs && { graph, hash, dirs, fix, accept: ["accept", name.graph, "--partition", partition] };
}

/** Returns the published definition, or else the run's own, for callers that may not load a user's file. */
export async function currentStored(app: AppContext, name: RunName): Promise<CurrentDefinition | undefined> {
  const published = await currentPublished(app, name);
  const run = published ? undefined : await app.records.getRun(name);
  if (!run || run.state === "expired") return published;
  const graph = await withPresentNames(app.records, await app.records.definitions.get(run.definition));
  const dirs = await dirsOfRun(app, graph, run);
  return dirs && { graph, hash: run.definition, dirs, ...commandsForFile(name, run, graph) };
}
