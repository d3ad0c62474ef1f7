// A look at a source over thousands of partitions is dear, and each of those may ask for one. So a partition pauses in
// proportion to its last look, and all the news that comes meanwhile costs one more.
import type { Cancel, Clock } from "../model/world.js";

const pausePerReadMs = 1;
const shortestPauseMs = 100;

export class Pacing {
  private readonly paused = new Map<string, { hasNews: boolean; readonly cancel: Cancel }>();

  constructor(
    private readonly clock: Clock,
    /** Called after a pause in which there was news. */
    private readonly onDue: (partition: string) => void,
  ) {}

  /** True if the look is put off. */
  defers(partition: string): boolean {
    const pause = this.paused.get(partition);
    if (pause) pause.hasNews = true;
    return pause !== undefined;
  }

  looked(partition: string, reads: number): void {
    const pauseMs = reads * pausePerReadMs;
    if (pauseMs < shortestPauseMs) return;
    const end = (): void => {
      this.paused.delete(partition);
      if (pause.hasNews) this.onDue(partition);
    };
    const pause = { hasNews: false, cancel: this.clock.after(pauseMs, end) };
    this.paused.set(partition, pause);
  }

  stop(): void {
    for (const { cancel } of this.paused.values()) cancel();
  }
}
