// Makes a task with large inputs wait while those of running tasks fill their share of the heap. An output that several
// tasks share counts once.

import type { Platform } from "../../core/platform.js";
import type { Upstream } from "../../core/runs/task.js";
import type { StopSignal } from "../../util/async/stop-controller.js";

/** The share that inputs may take. They are copied on their way to a task, and the process needs room too. */
const shareOfHeap = 1 / 6;
const smallBytes = 1024 * 1024;

const sizeOf = ({ output, output_blob }: Upstream): number => output_blob?.bytes ?? output?.length ?? 0;
const identityOf = (upstream: Upstream): unknown => upstream.output_blob?.name ?? upstream;

export const areSmall = (upstreams: readonly Upstream[]): boolean =>
  upstreams.reduce((sum, each) => sum + sizeOf(each), 0) < smallBytes;

export class InputMemory {
  private readonly users = new Map<unknown, number>();
  /** The waiting tasks in order of arrival, so that the largest is not overtaken for ever. */
  private readonly waiting = new Set<{ wake(): void }>();
  private used = 0;
  private total = 0;

  constructor(private readonly platform: Pick<Platform, "heapBytes">) {}

  /** Runs `task` once there is room for its inputs. Returns undefined if `signal` aborts first. */
  async withRoom<T>(
    upstreams: readonly Upstream[],
    signal: StopSignal,
    task: () => Promise<T>,
  ): Promise<T | undefined> {
    this.total ||= ((await this.platform.heapBytes?.()) ?? Infinity) * shareOfHeap;
    const waiter = { wake() {} };
    const wake = (): void => waiter.wake();
    this.waiting.add(waiter);
    signal.addEventListener("abort", wake);
    while (!signal.aborted && !(this.first() === waiter && this.fits(upstreams))) {
      await new Promise<void>((resolve) => {
        waiter.wake = resolve;
      });
    }
    signal.removeEventListener("abort", wake);
    this.waiting.delete(waiter);
    this.count(upstreams, 1);
    try {
      return signal.aborted ? undefined : await task();
    } finally {
      this.count(upstreams, -1);
    }
  }

  private first(): { wake(): void } | undefined {
    return this.waiting.values().next().value;
  }

  private fits(upstreams: readonly Upstream[]): boolean {
    const more = upstreams.reduce((sum, each) => sum + (this.users.has(identityOf(each)) ? 0 : sizeOf(each)), 0);
    return this.used === 0 || more < smallBytes || this.used + more <= this.total;
  }

  private count(upstreams: readonly Upstream[], change: 1 | -1): void {
    for (const upstream of upstreams) {
      const identity = identityOf(upstream);
      const before = this.users.get(identity) ?? 0;
      if (before + change === 0) this.users.delete(identity);
      else this.users.set(identity, before + change);
      if (before === 0 || before + change === 0) this.used += change * sizeOf(upstream);
    }
    this.first()?.wake();
  }
}
