import TinyQueue from "tinyqueue";

/** A clock that moves only from one timer to the next. Between two timers, every promise that can settle does. */
export class VirtualClock {
  #now;
  /** How far the wall clock has been set away from the timers. */
  #skew = 0;
  #made = 0;
  #timers = new TinyQueue([], (a, b) => a.at - b.at || a.order - b.order);

  constructor(now = Date.UTC(2026, 8, 15)) {
    this.#now = now;
  }

  now = () => this.#now + this.#skew;

  /** Needs no `run`, so that a test can simply await an operation. */
  soon = (action) => queueMicrotask(action);

  after = (ms, action) => {
    if (!Number.isFinite(ms)) throw new Error(`a timer of ${ms} ms`);
    const timer = { at: this.#now + Math.max(0, ms), order: this.#made++, action };
    this.#timers.push(timer);
    return () => {
      timer.action = undefined;
    };
  };

  /** Runs until `isDone()`, or for `ms` at most. Says whether it is done. */
  async run(ms, isDone = () => false) {
    let isLate = false;
    const cancel = this.after(ms, () => {
      isLate = true;
    });
    for (await new Promise(setImmediate); !isLate && !isDone(); ) {
      const { at, action } = this.#timers.pop();
      if (!action) continue;
      this.#now = Math.max(this.#now, at);
      action();
      await new Promise(setImmediate);
    }
    cancel();
    return isDone();
  }

  /** Sets the wall clock, as a person or a sleeping machine does. Timers are not affected. */
  set(now) {
    this.#skew = now - this.#now;
  }

  /** Jumps ahead, as when a process is suspended. Timers that fell due meanwhile fire late, and once. */
  jump(ms) {
    this.#now += ms;
  }
}
