// Reads a graph's published definition.
import type { Definition } from "../definition/definition.js";
import { isGraphFile } from "../definition/definition.js";
import { NotFoundError } from "../model/errors.js";
import { namePattern } from "../model/graph.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { GraphRecord, Versioned } from "../model/records.js";
import { clauses, didYouMean, quote } from "../model/text.js";
import type { Control } from "./control.js";

export async function graphRecord({ records }: Control, graph: string): Promise<Versioned<GraphRecord> | undefined> {
  return namePattern.test(graph) ? records.graphs.get(keys.graph(graph)) : undefined;
}

/** Returns the message for a graph that is not published. */
export async function notPublished({ records }: Control, graph: string): Promise<string> {
  const names = (await records.graphs.list({ pattern: patterns.graphs })).map(({ key }) => lastName(key));
  const hint = isGraphFile(graph) ? "give the graph's name, not its file" : didYouMean(graph, names);
  return clauses(`the graph ${quote(graph)} is not published`, hint ?? 'run "freshet publish FILE" first');
}

/** @throws NotFoundError if the graph is not published. */
export async function publishedDefinition(
  control: Control,
  graph: string,
): Promise<Pick<Definition, "graph" | "hash">> {
  const hash = (await graphRecord(control, graph))?.value.definition;
  if (hash === undefined) throw new NotFoundError(await notPublished(control, graph));
  return { hash, graph: await control.records.definitions.get(hash) };
}
