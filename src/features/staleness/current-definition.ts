// Finds the current definition of a run's graph, against which the run is judged stale or up to date.
import type { Graph } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { Directories, RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { AppContext } from "../context.js";
import type { CommandArgs } from "../explain/explanation.js";
import { dirsOfRun, publishedDirs } from "../publishing/directories.js";
import { graphRecord } from "../publishing/published.js";
import { resumeArgs } from "../runs/resume.js";

export interface CurrentDefinition {
  readonly graph: Graph;
  readonly hash: string;
  readonly dirs: Directories;
  /** The command that brings the run up to date with this definition. */
  readonly fix: CommandArgs;
  /** The command that declares the run's results right under this definition. */
  readonly accept: CommandArgs;
}

export type CurrentDefinitionOf = (name: RunName) => Promise<CurrentDefinition | undefined>;

export function commandsForFile(name: RunName, run: RunRecord): Pick<CurrentDefinition, "fix" | "accept"> {
  const args = resumeArgs(name, run);
  return { fix: [...args, "--stale"], accept: args.with(0, "accept") };
}

export async function currentPublished(app: AppContext, name: RunName): Promise<CurrentDefinition | undefined> {
  const hash = (await graphRecord(app, name.graph))?.value.definition;
  if (hash === undefined) return undefined;
  const graph = await app.records.definitions.get(hash);
  const dirs = await publishedDirs(app, graph, hash);
  const { partition } = name;
  const [time, key] = [timeOf(partition), partitionKeyOf(partition)];
  const fix = (await app.records.runs.get(storeKeys.run(name)))?.value.bounds
    ? ["backfill", name.graph, "--from", time, "--to", time, ...(key ? ["--key", key] : []), "--stale"]
    : ["start", name.graph, partition, "--stale"];
  return dirs && { graph, hash, dirs, fix, accept: ["accept", name.graph, "--partition", partition] };
}

/** Returns the published definition, or else the run's own, for callers that may not load a user's file. */
export async function currentStored(app: AppContext, name: RunName): Promise<CurrentDefinition | undefined> {
  const published = await currentPublished(app, name);
  const run = published ? undefined : (await app.records.runs.get(storeKeys.run(name)))?.value;
  if (!run || run.state === "expired") return published;
  const graph = await app.records.definitions.get(run.definition);
  const dirs = await dirsOfRun(app, graph, run);
  return dirs && { graph, hash: run.definition, dirs, ...commandsForFile(name, run) };
}
