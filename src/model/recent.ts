/** Values that are kept while they are among the last used, up to a total size. */
export class Recent<Key, Value> {
  private readonly entries = new Map<Key, { readonly value: Value; readonly size: number }>();
  private size = 0;

  constructor(private readonly sizeMax: number) {}

  get(key: Key): Value | undefined {
    return this.entries.get(key)?.value;
  }

  /** Also marks a value that it has as used. */
  set(key: Key, value: Value, size: number): void {
    this.delete(key);
    this.entries.set(key, { value, size });
    this.size += size;
  }

  delete(key: Key): void {
    this.size -= this.entries.get(key)?.size ?? 0;
    this.entries.delete(key);
  }

  /** Gives the values that it let go. */
  trim(): Value[] {
    const dropped: Value[] = [];
    if (this.size <= this.sizeMax) return dropped;
    for (const [key, { value }] of this.entries) {
      if (this.size <= this.sizeMax) break;
      this.delete(key);
      dropped.push(value);
    }
    return dropped;
  }
}
