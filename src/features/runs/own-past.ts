// Helpers for a graph that reads its own earlier partitions, as a running total does.
import { type Graph, readsOwnPast } from "../../core/graph/graph.js";
import type { AppContext } from "../context.js";
import { sourceBlocker } from "../explain/why-missing.js";

/** Submits runs in parallel, or in order if they read their own past, so that none reads a result being replaced. */
export async function submitInOrder<T>(
  graph: Graph,
  oldestFirst: readonly T[],
  submit: (each: T) => Promise<string[]>,
): Promise<string[]> {
  if (!readsOwnPast(graph)) return (await Promise.all(oldestFirst.map(submit))).flat();
  const started: string[] = [];
  for (const each of oldestFirst) started.push(...(await submit(each)));
  return started;
}

/** Returns a message if a partition waits for an earlier one that ended badly, which only a person can fix. */
export async function ownPastBlocker(app: AppContext, graph: Graph, partition: string): Promise<string | undefined> {
  const blocker = await sourceBlocker(
    app,
    graph,
    graph.sources.filter(({ isOwn }) => isOwn),
    partition,
  );
  return blocker?.hasFinished ? `${graph.name} cannot go on from ${partition}, since ${blocker.problem}` : undefined;
}
