/** Runs the work for each name one piece at a time, in the order of the calls. */
export class KeyedQueue {
  private readonly last = new Map<string, Promise<void>>();

  /** Returns a promise for the end of the work queued so far, or undefined if there is none. */
  pending(name: string): Promise<void> | undefined {
    return this.last.get(name);
  }

  /** Queues `work`. If the queue is empty, `work` starts before this returns. */
  run<T>(name: string, work: () => Promise<T>): Promise<T> {
    const result = this.last.get(name)?.then(work) ?? work();
    const leave = (): void => {
      if (this.last.get(name) === over) this.last.delete(name);
    };
    const over = result.then(leave, leave);
    this.last.set(name, over);
    return result;
  }
}
