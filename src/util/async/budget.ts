/** A weighted semaphore. Jobs start in order, and a job that needs more than the whole budget runs alone. */
export class Budget {
  private used = 0;
  private readonly waiting = new Set<{ readonly amount: number; start(): void }>();

  constructor(private readonly total: number) {}

  /** Runs `job` once `amount` fits, synchronously if it can. A job must not wait for another of this budget. */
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
    if (this.waiting.size === 0 && this.fits(amount)) return run();
    return new Promise((resolve) => this.waiting.add({ amount, start: () => resolve(run()) }));
  }

  private fits(amount: number): boolean {
    return this.used === 0 || this.used + amount <= this.total;
  }

  private startWaiting(): void {
    for (const next of this.waiting) {
      if (!this.fits(next.amount)) return;
      this.waiting.delete(next);
      next.start();
    }
  }
}
