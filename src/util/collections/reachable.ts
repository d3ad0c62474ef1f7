/** Returns `from` and everything that repeated calls of `step` lead to. */
export function reachable<T>(from: Iterable<T>, step: (each: T) => Iterable<T>): Set<T> {
  const found = new Set(from);
  // A Set's iterator also visits the items that are added during the loop.
  for (const node of found) for (const next of step(node)) found.add(next);
  return found;
}
