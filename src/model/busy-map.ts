/**
 * A Map for values that come and go by the thousand. A plain one keeps its outgrown tables, and all that they held,
 * until a full collection; most of a task's objects would then survive it, and be promoted.
 */
export class BusyMap<Key extends string | number, Value> {
  private readonly cells = new Map<Key, { value: Value | undefined }>();

  get size(): number {
    return this.cells.size;
  }

  get(key: Key): Value | undefined {
    return this.cells.get(key)?.value;
  }

  /** A key that it has keeps its place. */
  set(key: Key, value: Value): void {
    const cell = this.cells.get(key);
    if (cell) cell.value = value;
    else this.cells.set(key, { value });
  }

  /** Removes a key, and gives what it had. */
  take(key: Key): Value | undefined {
    const cell = this.cells.get(key);
    if (!cell) return undefined;
    const { value } = cell;
    cell.value = undefined;
    this.cells.delete(key);
    return value;
  }

  takeOldest(): Value | undefined {
    for (const key of this.cells.keys()) return this.take(key);
    return undefined;
  }

  values(): Value[] {
    return Array.from(this.cells.values(), ({ value }) => value as Value);
  }
}
