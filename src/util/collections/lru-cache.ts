/** Idle limits for a cache of large values. Without them a daemon would keep values from long-finished runs. */
export const evictWhenIdle = { idleTrimsMax: 1000, idleSizeMax: 16 * 1024 * 1024 };

/** The number of trims after which an unused value is kept only within `idleSizeMax`. */
const idleFromTrims = 8;

/** Keeps the most recently set values, up to a total size. */
export class LruCache<Key, Value> {
  private readonly entries = new Map<Key, { readonly value: Value; readonly size: number; readonly usedAt: number }>();
  private size = 0;
  private trims = 0;

  constructor(
    private readonly sizeMax: number,
    private readonly idleLimits = { idleTrimsMax: Infinity, idleSizeMax: Infinity },
  ) {}

  get(key: Key): Value | undefined {
    return this.entries.get(key)?.value;
  }

  /** Sets a value and marks it as used, which `get` does not. */
  set(key: Key, value: Value, size = 1): void {
    this.setWithoutTrim(key, value, size);
    this.trim();
  }

  setWithoutTrim(key: Key, value: Value, size: number): void {
    this.delete(key);
    this.entries.set(key, { value, size, usedAt: this.trims });
    this.size += size;
  }

  delete(key: Key): void {
    this.size -= this.entries.get(key)?.size ?? 0;
    this.entries.delete(key);
  }

  /** Evicts values and returns them. Each call ages the rest. */
  trim(): Value[] {
    const dropped: Value[] = [];
    this.trims++;
    for (const [key, { value, usedAt }] of this.entries) {
      const idle = this.trims - usedAt;
      const room = idle < idleFromTrims ? this.sizeMax : Math.min(this.sizeMax, this.idleLimits.idleSizeMax);
      if (this.size <= room && idle <= this.idleLimits.idleTrimsMax) break;
      this.delete(key);
      dropped.push(value);
    }
    return dropped;
  }
}
