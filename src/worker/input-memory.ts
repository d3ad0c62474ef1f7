// Bounds the memory that the inputs of running tasks take. A task with large inputs waits while those of other tasks
// fill the allowed share of the heap. An output that several tasks share counts once.
import type { StopSignal } from "../model/stop.js";
import type { Upstream } from "../model/task.js";
import type { World } from "../model/world.js";

/** Inputs are copied on their way to a task, and the rest of the process needs room too. */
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

  constructor(private readonly world: Pick<World, "heapBytes">) {}

  /** Runs `task` once there is room for its inputs. Returns undefined if `signal` aborts first. */
  async during<T>(upstreams: readonly Upstream[], signal: StopSignal, task: () => Promise<T>): Promise<T | undefined> {
    this.total ||= ((await this.world.heapBytes?.()) ?? Infinity) * shareOfHeap;
    const place = { wake() {} };
    const wake = (): void => place.wake();
    this.waiting.add(place);
    signal.addEventListener("abort", wake);
    while (!signal.aborted && !(this.first() === place && this.fits(upstreams))) {
      await new Promise<void>((resolve) => {
        place.wake = resolve;
      });
    }
    signal.removeEventListener("abort", wake);
    this.waiting.delete(place);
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
