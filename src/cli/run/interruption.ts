import { terminal } from "../terminal.js";

/** Whatever ends a `run` early: a signal, a reader that has gone, or a fault. The tasks are then stopped in order. */
export class Interruption {
  readonly happened: Promise<void>;
  /** Nobody is there to be told. */
  isQuiet = false;
  private trigger: () => void = () => {};
  private faults: unknown[] = [];
  private signalledAtMs: number | undefined;

  constructor() {
    this.happened = new Promise((resolve) => {
      this.trigger = resolve;
    });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.signalled());
    terminal.onClosed = () => {
      this.isQuiet = true;
      this.trigger();
    };
  }

  readonly fault = (error: unknown): void => {
    this.faults.push(error);
    this.trigger();
  };

  /** Nothing that is left can be made. */
  giveUp(): void {
    this.trigger();
  }

  /** Throws the first fault, which is the cause of any others. */
  throwFault(): void {
    if (this.faults.length > 0) throw this.faults[0];
  }

  private signalled(): void {
    if (this.signalledAtMs === undefined) {
      this.signalledAtMs = performance.now();
      if (terminal.isInteractive) terminal.aside("\rstopping the tasks; Ctrl-C again kills them");
      this.trigger();
      // Wrappers such as npx pass on a Ctrl-C that this process has already had.
    } else if (performance.now() - this.signalledAtMs > 200) {
      // The launcher kills the tasks as this process goes.
      process.exit(130);
    }
  }
}
