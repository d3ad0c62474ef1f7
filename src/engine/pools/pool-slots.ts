// The slots of one pool in this process. Tasks that wait for one get it in order.
import type { StopSignal } from "../../util/async/stop-controller.js";

export class PoolSlots {
  used = 0;
  /** How many there are for each waiting task, which depends on its graph, by the function that ends its wait. */
  private readonly waiting = new Map<(hasSlot: boolean) => void, () => number>();

  get hasWaiters(): boolean {
    return this.waiting.size > 0;
  }

  /** Waits for one of `count()` slots. Returns false if `signal` aborts first. */
  take(count: () => number, signal: StopSignal): Promise<boolean> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve(false);
      const onAbort = (): void => end(false);
      const end = (hasSlot: boolean): void => {
        signal.removeEventListener("abort", onAbort);
        this.waiting.delete(end);
        resolve(hasSlot);
      };
      signal.addEventListener("abort", onAbort);
      this.waiting.set(end, count);
      this.handOut();
    });
  }

  release(): void {
    this.used--;
    if (this.hasWaiters) this.handOut();
  }

  handOut(): void {
    for (const [end, count] of this.waiting) {
      if (this.used >= count()) return;
      this.used++;
      end(true);
    }
  }
}
