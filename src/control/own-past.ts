// A graph that reads its own earlier partitions, as a running total does.
import { type Graph, readsOwnPast } from "../model/graph.js";
import type { Control } from "./control.js";
import { sourceObstacle } from "./why-missing.js";

/** A partition must find the one before it raised, or it would go on with what that is about to replace. */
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

/** Says so if a partition waits for an earlier one that has ended badly, which only a person can mend. */
export async function heldUpByOwnPast(control: Control, graph: Graph, partition: string): Promise<string | undefined> {
  const obstacle = await sourceObstacle(
    control,
    graph,
    graph.sources.filter(({ isOwn }) => isOwn),
    partition,
  );
  return obstacle?.hasSettled ? `${graph.name} cannot go on from ${partition}, since ${obstacle.problem}` : undefined;
}
