// Finds the directories that hold a stored definition's files.
import { dirname } from "node:path";
import type { Graph } from "../../core/graph/graph.js";
import type { Directories, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { AppContext } from "../context.js";

/** Returns the directories in which a daemon finds a published definition's files. */
export async function publishedDirs(
  { records }: AppContext,
  graph: Graph,
  hash: string,
): Promise<Directories | undefined> {
  const dirs = (await records.published.get(storeKeys.published(graph.name, hash)))?.value;
  return dirs && { ...dirs, origin: graph.shipped && dirs.dir, isPublished: true };
}

/** Returns the directories of a run's own definition, if they are known. */
export async function dirsOfRun(
  app: AppContext,
  graph: Graph,
  { file, work, definition }: RunRecord,
): Promise<Directories | undefined> {
  return file !== undefined && work !== undefined
    ? { dir: dirname(file), work }
    : publishedDirs(app, graph, definition);
}
