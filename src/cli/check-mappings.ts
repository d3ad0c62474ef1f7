// Checks a graph's sources against their producers, for `validate`.

import type { Graph } from "../core/graph/graph.js";
import type { Definition } from "../definition/definition.js";
import type { Diagnostic } from "../definition/diagnostics.js";
import { mappingProblems } from "../features/publishing/mappings.js";
import { type StoreOptions, withStoreIfAny } from "./store.js";

/** Takes the producers from the other graphs that are being validated, and else from the store. */
export async function checkMappings(
  { graph, locate }: Definition,
  together: readonly Graph[],
  options: StoreOptions,
): Promise<readonly Diagnostic[]> {
  const problems = await withStoreIfAny(options, (app) => mappingProblems(graph, together, app?.records));
  return (problems.length > 0 && (await locate?.(problems))) || [];
}
