// Finds the current definition of a run's graph, against which the run is judged stale or up to date.
import type { Graph } from "../model/graph.js";
import { keyOf, timeOf } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import type { Places, RunName, RunRecord } from "../model/records.js";
import type { Control } from "./control.js";
import type { Words } from "./explanation.js";
import { placesOfRun, publishedPlaces } from "./places.js";
import { graphRecord } from "./published.js";
import { resumeWords } from "./resume.js";

export interface Today {
  readonly graph: Graph;
  readonly hash: string;
  readonly places: Places;
  /** The command that brings the run up to date with this definition. */
  readonly mend: Words;
  /** The command that declares the run's results right under this definition. */
  readonly accept: Words;
}

export type TodayOf = (name: RunName) => Promise<Today | undefined>;

export function wordsForFile(name: RunName, run: RunRecord): Pick<Today, "mend" | "accept"> {
  const words = resumeWords(name, run);
  return { mend: [...words, "--stale"], accept: words.with(0, "accept") };
}

export async function publishedToday(control: Control, name: RunName): Promise<Today | undefined> {
  const hash = (await graphRecord(control, name.graph))?.value.definition;
  if (hash === undefined) return undefined;
  const graph = await control.records.definitions.get(hash);
  const places = await publishedPlaces(control, graph, hash);
  const { partition } = name;
  const [time, key] = [timeOf(partition), keyOf(partition)];
  const mend = (await control.records.runs.get(keys.run(name)))?.value.bounds
    ? ["backfill", name.graph, "--from", time, "--to", time, ...(key ? ["--key", key] : []), "--stale"]
    : ["start", name.graph, partition, "--stale"];
  return places && { graph, hash, places, mend, accept: ["accept", name.graph, "--partition", partition] };
}

/** Returns the published definition, or else the run's own, for callers that may not load a user's file. */
export async function storedToday(control: Control, name: RunName): Promise<Today | undefined> {
  const published = await publishedToday(control, name);
  const run = published ? undefined : (await control.records.runs.get(keys.run(name)))?.value;
  if (!run || run.state === "expired") return published;
  const graph = await control.records.definitions.get(run.definition);
  const places = await placesOfRun(control, graph, run);
  return places && { graph, hash: run.definition, places, ...wordsForFile(name, run) };
}
