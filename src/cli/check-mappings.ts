// Checks a graph's sources against their producers, for `validate`.

import type { Graph } from "../core/graph/graph.js";
import type { Definition } from "../definition/definition.js";
import type { Diagnostic } from "../definition/diagnostics.js";
import type { AppContext } from "../features/context.js";
import { mappingProblems } from "../features/publishing/mappings.js";
import { UserError } from "../util/errors.js";
import { type StoreOptions, withStoreIfAny } from "./store.js";

/** Takes the producers from the other graphs that are being validated, and else from the store. */
export async function checkMappings(
  { graph, locate }: Definition,
  together: readonly Graph[],
  options: StoreOptions,
): Promise<readonly Diagnostic[]> {
  const check = (app?: AppContext) => mappingProblems(graph, together, app?.records);
  // A file is no less valid because a store that nobody named cannot be opened, as when it has an older format.
  const problems = await withStoreIfAny(options, check).catch((error) =>
    error instanceof UserError && options.store === undefined ? check() : Promise.reject(error),
  );
  return (problems.length > 0 && (await locate?.(problems))) || [];
}
