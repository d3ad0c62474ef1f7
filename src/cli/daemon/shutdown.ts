import type { Journal } from "../../daemon/journal.js";
import { formatDuration } from "../../model/duration.js";
import { systemClock } from "../../system/clock.js";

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
  private isHurried = false;
  /** The errors that stopped the service. The first is the cause of any others. */
  readonly faults: unknown[] = [];
  private signalledAtMs = -Infinity;

  constructor(
    private readonly log: Journal,
    /** The grace period, or undefined for a process that has no tasks. */
    private readonly graceMs: number | undefined,
  ) {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.signalled(signal));
  }

  get hasBegun(): boolean {
    return this.isHurried || this.signalledAtMs !== -Infinity;
  }

  readonly fault = (error: unknown): void => {
    this.faults.push(error);
    this.hurry();
  };

  readonly drained = (): void => {
    this.waitsForStore = false;
  };

  private readonly hurry = (): void => {
    this.drained();
    this.isHurried = true;
    this.beginning.open();
    this.grace.open();
  };

  private signalled(signal: string): void {
    const isFirst = this.signalledAtMs === -Infinity;
    // Wrappers such as npx forward a signal that this process has already received.
    if (performance.now() - this.signalledAtMs < 200) return;
    this.signalledAtMs = performance.now();
    // The launcher kills the tasks when this process exits.
    if (this.isHurried && !isFirst) process.exit(130);
    if (signal === "SIGINT" || !isFirst || this.graceMs === undefined) {
      const what = this.graceMs === undefined ? "" : " the tasks; another signal kills them";
      this.log("info", "stopping", `${signal}: stopping${what}`, { signal });
      this.hurry();
      return;
    }
    const message = `${signal}: starting no more tasks, and giving those that run ${formatDuration(this.graceMs)} to end`;
    this.log("info", "draining", message, { signal, grace_ms: this.graceMs });
    this.beginning.open();
    systemClock.after(this.graceMs, this.hurry);
  }
}
