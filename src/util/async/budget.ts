interface Waiter {
  readonly amount: number;
  start(): void;
  next?: Waiter;
}

/** A weighted semaphore. Jobs start in order, and a job that needs more than the whole budget runs alone. */
export class Budget {
  private used = 0;
  /** The ends of a linked list of waiting jobs, since taking the first item of a long array or set is slow. */
  private first?: Waiter;
  private last?: Waiter;

  constructor(private readonly total: number) {}

  /** Runs `job` once `amount` fits, at once if it can. Tiny amounts are free. A job must not wait for another here. */
  spend<T>(amount: number, job: () => Promise<T>): Promise<T> {
    if (amount < this.total / 1000) return job();
    const run = async (): Promise<T> => {
      this.used += amount;
      try {
        return await job();
      } finally {
        this.used -= amount;
        this.startWaiting();
      }
    };
    if (!this.first && this.fits(amount)) return run();
    return new Promise((resolve) => {
      const waiter = { amount, start: () => resolve(run()) };
      if (this.last) this.last.next = waiter;
      else this.first = waiter;
      this.last = waiter;
    });
  }

  private fits(amount: number): boolean {
    return this.used === 0 || this.used + amount <= this.total;
  }

  private startWaiting(): void {
    while (this.first && this.fits(this.first.amount)) {
      const { start, next } = this.first;
      this.first = next;
      if (!next) this.last = undefined;
      start();
    }
  }
}
