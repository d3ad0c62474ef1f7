import type { AppContext } from "../context.js";

/** Returns the message for a name that a graph had before a rename. */
export function renamedMessage({ records }: AppContext, graph: string): string | undefined {
  const now = records.naming?.names.successorOf(graph);
  return now && `the graph ${graph} was renamed to ${now}`;
}
