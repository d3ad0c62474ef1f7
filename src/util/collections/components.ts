/**
 * Returns the strongly connected components of a directed graph, each after those that it leads to. This is Tarjan's
 * algorithm without recursion, since a path may be thousands of items long.
 */
export function components<T>(items: Iterable<T>, step: (each: T) => Iterable<T>): T[][] {
  const found: T[][] = [];
  const unplaced: T[] = [];
  /** Each visited item's position in `unplaced`, or Infinity once it is in a component. */
  const positions = new Map<T, number>();
  const visit = (item: T) => {
    const position = unplaced.push(item) - 1;
    positions.set(item, position);
    return { position, lowest: position, rest: step(item)[Symbol.iterator]() };
  };
  for (const first of items) {
    const path = positions.has(first) ? [] : [visit(first)];
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const next = last.rest.next();
      if (!next.done) {
        const position = positions.get(next.value);
        if (position === undefined) path.push(visit(next.value));
        else last.lowest = Math.min(last.lowest, position);
        continue;
      }
      path.pop();
      const parent = path.at(-1);
      if (parent) parent.lowest = Math.min(parent.lowest, last.lowest);
      if (last.lowest < last.position) continue;
      const component = unplaced.splice(last.position);
      for (const item of component) positions.set(item, Infinity);
      found.push(component);
    }
  }
  return found;
}
