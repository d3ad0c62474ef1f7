import { terminal } from "../output/terminal.js";

/** Signals that `run` must stop its tasks and end early: on a signal, a closed stdout, or an error. */
export class Interruption {
  readonly happened: Promise<void>;
  /** True if stdout was closed, so nobody would read a message. */
  isQuiet = false;
  private trigger: () => void = () => {};
  private errors: unknown[] = [];
  private signalledAtMs: number | undefined;

  constructor() {
    this.happened = new Promise((resolve) => {
      this.trigger = resolve;
    });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.onSignal());
    terminal.onClosed = () => {
      this.isQuiet = true;
      this.trigger();
    };
  }

  readonly fail = (error: unknown): void => {
    this.errors.push(error);
    this.trigger();
  };

  /** Ends the command because none of the remaining runs can proceed. */
  giveUp(): void {
    this.trigger();
  }

  /** Throws the first error, which is the cause of any others. */
  throwIfFailed(): void {
    if (this.errors.length > 0) throw this.errors[0];
  }

  private onSignal(): void {
    if (this.signalledAtMs === undefined) {
      this.signalledAtMs = performance.now();
      if (terminal.isInteractive) terminal.printStderr("\rstopping the tasks; Ctrl-C again kills them");
      this.trigger();
      // Wrappers such as npx forward a Ctrl-C that this process has already received.
    } else if (performance.now() - this.signalledAtMs > 200) {
      // The launcher kills the tasks when this process exits.
      process.exit(130);
    }
  }
}
