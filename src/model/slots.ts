/**
 * Numbered places for values that come and go by the thousand. A Map or Set that is used so keeps its outgrown tables,
 * and all that they held, until a full collection.
 */
export class Slots<T> {
  private readonly values: (T | undefined)[] = [];
  private readonly free: number[] = [];

  get size(): number {
    return this.values.length - this.free.length;
  }

  /** Gives its place. */
  add(value: T): number {
    const place = this.free.pop() ?? this.values.length;
    this.values[place] = value;
    return place;
  }

  remove(place: number): void {
    this.values[place] = undefined;
    this.free.push(place);
  }

  all(): T[] {
    return this.values.filter((value) => value !== undefined);
  }
}
