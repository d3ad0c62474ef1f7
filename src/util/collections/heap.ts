/** A binary heap. `before(a, b)` is true if `a` comes out first. */
export class Heap<T> {
  private readonly items: T[] = [];

  constructor(private readonly before: (a: T, b: T) => boolean) {}

  push(item: T): void {
    let at = this.items.length;
    for (let parent = (at - 1) >> 1; at > 0 && this.before(item, this.at(parent)); parent = (at - 1) >> 1) {
      this.items[at] = this.at(parent);
      at = parent;
    }
    this.items[at] = item;
  }

  peek(): T | undefined {
    return this.items[0];
  }

  pop(): T | undefined {
    const first = this.items[0];
    const last = this.items.pop();
    const { length } = this.items;
    if (last === undefined || length === 0) return first;
    let at = 0;
    for (let child = 1; child < length; child = 2 * at + 1) {
      if (child + 1 < length && this.before(this.at(child + 1), this.at(child))) child++;
      if (!this.before(this.at(child), last)) break;
      this.items[at] = this.at(child);
      at = child;
    }
    this.items[at] = last;
    return first;
  }

  private at(index: number): T {
    return this.items[index] as T;
  }
}
