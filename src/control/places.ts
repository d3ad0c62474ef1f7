// Finds the directories that hold a stored definition's files.
import { dirname } from "node:path";
import type { Graph } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Places, RunRecord } from "../model/records.js";
import type { Control } from "./control.js";

/** Returns the directories in which a daemon finds a published definition's files. */
export async function publishedPlaces({ records }: Control, graph: Graph, hash: string): Promise<Places | undefined> {
  const places = (await records.published.get(keys.published(graph.name, hash)))?.value;
  return places && { ...places, origin: graph.shipped && places.dir, isPublished: true };
}

/** Returns the directories of a run's own definition, if they are known. */
export async function placesOfRun(
  control: Control,
  graph: Graph,
  { file, work, definition }: RunRecord,
): Promise<Places | undefined> {
  return file !== undefined && work !== undefined
    ? { dir: dirname(file), work }
    : publishedPlaces(control, graph, definition);
}
