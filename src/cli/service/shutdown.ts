import { systemClock } from "../../platform/clock.js";
import type { Logger } from "../../util/logger.js";
import { formatDuration } from "../../util/time/duration.js";

function latch(): { readonly opened: Promise<void>; open(): void } {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

/**
 * Coordinates a service's shutdown. SIGTERM gives tasks a grace period. Ctrl-C, a second signal or an error does not.
 */
export class Shutdown {
  private readonly beginning = latch();
  private readonly grace = latch();
  readonly begun = this.beginning.opened;
  readonly graceOver = this.grace.opened;
  /** True while there are tasks to record and time left to record them. */
  waitsForStore = true;
  private isStoppingNow = false;
  /** The errors that stopped the service. The first is the cause of any others. */
  readonly errors: unknown[] = [];
  private signalledAtMs = -Infinity;

  constructor(
    private readonly log: Logger,
    /** The grace period, or undefined for a process that has no tasks. */
    private readonly graceMs: number | undefined,
  ) {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.onSignal(signal));
  }

  get hasBegun(): boolean {
    return this.isStoppingNow || this.signalledAtMs !== -Infinity;
  }

  readonly fail = (error: unknown): void => {
    this.errors.push(error);
    this.stopNow();
  };

  readonly drained = (): void => {
    this.waitsForStore = false;
  };

  private readonly stopNow = (): void => {
    this.drained();
    this.isStoppingNow = true;
    this.beginning.open();
    this.grace.open();
  };

  private onSignal(signal: string): void {
    const isFirst = this.signalledAtMs === -Infinity;
    // Wrappers such as npx forward a signal that this process has already received.
    if (performance.now() - this.signalledAtMs < 200) return;
    this.signalledAtMs = performance.now();
    // The launcher kills the tasks when this process exits.
    if (this.isStoppingNow && !isFirst) process.exit(130);
    if (signal === "SIGINT" || !isFirst || this.graceMs === undefined) {
      const what = this.graceMs === undefined ? "" : " the tasks; another signal kills them";
      this.log("info", "stopping", `${signal}: stopping${what}`, { signal });
      this.stopNow();
      return;
    }
    const message = `${signal}: starting no more tasks, and giving those that run ${formatDuration(this.graceMs)} to end`;
    this.log("info", "draining", message, { signal, grace_ms: this.graceMs });
    this.beginning.open();
    systemClock.after(this.graceMs, this.stopNow);
  }
}
