// What a rerun or a mark would do, for those who ask first.
import { type Node, reachable } from "../model/graph.js";
import type { RunView } from "../model/run-view.js";

export interface Effect {
  readonly marked: readonly string[];
  readonly remade: readonly string[];
  /** The nodes that have not run, and wait for those. */
  readonly unblocked: readonly string[];
}

export function effectOf(view: RunView, marked: readonly string[], raised: readonly string[]): Effect {
  const changed = new Set([...marked, ...raised]);
  const isHeldUp = (node: Node): boolean => ["blocked", "waiting"].includes(view.stateOf(node));
  const from = view.graph.nodes.filter(({ name }) => changed.has(name));
  const behind = Array.from(
    reachable(from, ({ dependents }) => dependents.filter(isHeldUp)),
    ({ name }) => name,
  );
  return {
    marked,
    remade: raised.filter((name) => !marked.includes(name)),
    unblocked: behind.filter((name) => !changed.has(name)),
  };
}
