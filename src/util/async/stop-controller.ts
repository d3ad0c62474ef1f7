/** The part of `AbortSignal` that operators use. */
export interface StopSignal {
  readonly aborted: boolean;
  readonly reason: unknown;
  addEventListener(type: "abort", listener: () => void): void;
  removeEventListener(type: "abort", listener: () => void): void;
}

/** A cheap `AbortController`. On Node 20, a real one for every task would cost more than the task's records. */
export class StopController implements StopSignal {
  aborted = false;
  reason: unknown;
  private listeners: (() => void)[] = [];

  abort(reason?: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    for (const listener of this.listeners) listener();
  }

  addEventListener(_: "abort", listener: () => void): void {
    this.listeners = [...this.listeners, listener];
  }

  removeEventListener(_: "abort", listener: () => void): void {
    this.listeners = this.listeners.filter((each) => each !== listener);
  }
}
