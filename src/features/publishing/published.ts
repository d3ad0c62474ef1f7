// Reads a graph's published definition.

import { namePattern } from "../../core/graph/graph.js";
import type { GraphRecord, Versioned } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import type { Definition } from "../../definition/definition.js";
import { isGraphFile } from "../../definition/definition.js";
import { NotFoundError } from "../../util/errors.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import type { AppContext } from "../context.js";

export async function graphRecord({ records }: AppContext, graph: string): Promise<Versioned<GraphRecord> | undefined> {
  return namePattern.test(graph) ? records.graphs.get(storeKeys.graph(graph)) : undefined;
}

/** Returns the message for a graph that is not published. */
export async function notPublishedMessage({ records }: AppContext, graph: string): Promise<string> {
  const names = (await records.graphs.list({ pattern: keyPatterns.graphs })).map(({ key }) => lastKeyPart(key));
  const hint = isGraphFile(graph) ? "give the graph's name, not its file" : didYouMean(graph, names);
  return clauses(`the graph ${quote(graph)} is not published`, hint ?? 'run "freshet publish FILE" first');
}

/** @throws NotFoundError if the graph is not published. */
export async function publishedDefinition(app: AppContext, graph: string): Promise<Pick<Definition, "graph" | "hash">> {
  const hash = (await graphRecord(app, graph))?.value.definition;
  if (hash === undefined) throw new NotFoundError(await notPublishedMessage(app, graph));
  return { hash, graph: await app.records.definitions.get(hash) };
}
