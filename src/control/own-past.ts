// Helpers for a graph that reads its own earlier partitions, as a running total does.
import { type Graph, readsOwnPast } from "../model/graph.js";
import type { Control } from "./control.js";
import { sourceObstacle } from "./why-missing.js";

/** Submits runs in parallel, or in order if they read their own past, so that none reads a result being replaced. */
export async function inTurns<T>(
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
export async function heldUpByOwnPast(control: Control, graph: Graph, partition: string): Promise<string | undefined> {
  const obstacle = await sourceObstacle(
    control,
    graph,
    graph.sources.filter(({ isOwn }) => isOwn),
    partition,
  );
  return obstacle?.hasSettled ? `${graph.name} cannot go on from ${partition}, since ${obstacle.problem}` : undefined;
}
