// Counts the spent turns of a rate. A turn counts for one period from when this process first saw it, or until the store
// expires it. So no two clocks are ever compared.
import type { Cancel, Clock } from "../../core/platform.js";
import type { Rate } from "../../core/pools/rate.js";
import type { SpentTurnsRecord } from "../../core/records/records.js";

/** The turns that still count for one length of period. */
interface Window {
  total: number;
  /** The timer of each record that counts, by its store key. */
  readonly timers: Map<string, Cancel>;
}

export class SpentTurns {
  private readonly counts = new Map<string, number>();
  private readonly windows = new Map<number, Window>();

  constructor(
    private readonly clock: Clock,
    private readonly onRoom: () => void,
  ) {}

  /** Returns how many turns the rates allow beyond those that are spent. */
  roomIn(rates: readonly Rate[]): number {
    return Math.min(...rates.map(({ count, periodMs }) => count - this.windowOf(periodMs).total));
  }

  add(key: string, { count, refunds = [] }: SpentTurnsRecord): void {
    if (this.counts.has(key)) return;
    this.counts.set(key, count);
    for (const [periodMs, window] of this.windows) this.count(window, periodMs, key);
    for (const refunded of refunds) {
      const left = this.counts.get(refunded);
      if (!left) continue;
      this.counts.set(refunded, left - 1);
      for (const window of this.windows.values()) if (window.timers.has(refunded)) window.total--;
    }
  }

  remove(key: string): void {
    for (const window of this.windows.values()) this.uncount(window, key);
    this.counts.delete(key);
  }

  clear(): void {
    for (const key of this.counts.keys()) this.remove(key);
  }

  private windowOf(periodMs: number): Window {
    let window = this.windows.get(periodMs);
    if (window) return window;
    window = { total: 0, timers: new Map() };
    this.windows.set(periodMs, window);
    for (const key of this.counts.keys()) this.count(window, periodMs, key);
    return window;
  }

  private count(window: Window, periodMs: number, key: string): void {
    window.total += this.counts.get(key) ?? 0;
    // A timer may fire a millisecond early.
    const cancel = this.clock.after(periodMs + 1, () => {
      this.uncount(window, key);
      this.onRoom();
    });
    window.timers.set(key, cancel);
  }

  private uncount(window: Window, key: string): void {
    window.timers.get(key)?.();
    if (window.timers.delete(key)) window.total -= this.counts.get(key) ?? 0;
  }
}
