/**
 * A Map for short-lived values that come by the thousand. A plain Map keeps its outgrown tables, and all that they
 * held, until a full garbage collection, so most of a task's objects would be promoted to the old generation.
 */
export class ChurnMap<Key extends string | number, Value> {
  private readonly cells = new Map<Key, { value: Value | undefined }>();

  get size(): number {
    return this.cells.size;
  }

  get(key: Key): Value | undefined {
    return this.cells.get(key)?.value;
  }

  /** Sets a value. An existing key keeps its position. */
  set(key: Key, value: Value): void {
    const cell = this.cells.get(key);
    if (cell) cell.value = value;
    else this.cells.set(key, { value });
  }

  /** Removes a key and returns its value. */
  take(key: Key): Value | undefined {
    const cell = this.cells.get(key);
    if (!cell) return undefined;
    const { value } = cell;
    cell.value = undefined;
    this.cells.delete(key);
    return value;
  }

  values(): Value[] {
    return Array.from(this.cells.values(), ({ value }) => value as Value);
  }
}
