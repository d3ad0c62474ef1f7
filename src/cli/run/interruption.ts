import { terminal } from "../output/terminal.js";
import { latch, onStopSignal } from "../signals.js";

/** Signals that `run` must stop its tasks and end early: on a signal, a closed stdout, or an error. */
export class Interruption {
  private readonly latch = latch();
  readonly happened = this.latch.opened;
  readonly trigger = this.latch.open;
  /** The errors that ended the command. The first is the cause of any others. */
  readonly errors: unknown[] = [];
  /** True if stdout was closed, so nobody would read a message. */
  isQuiet = false;

  constructor() {
    onStopSignal((_, isFirst) => {
      // The launcher kills the tasks when this process exits.
      if (!isFirst) terminal.exitNow(130);
      if (terminal.isInteractive) terminal.printStderr("\rstopping the tasks; Ctrl-C again kills them");
      this.trigger();
    });
    terminal.onClosed = () => {
      this.isQuiet = true;
      this.trigger();
    };
  }

  readonly fail = (error: unknown): void => {
    this.errors.push(error);
    this.trigger();
  };
}
