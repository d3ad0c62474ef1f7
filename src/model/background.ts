/** Told of an error that a background service cannot get past. Its owner then stops it. */
export type OnFault = (error: unknown) => void;

/** Work that nobody awaits as it goes: failures are reported, and a stop can wait for the rest. */
export class Background {
  private readonly jobs = new Set<Promise<unknown>>();

  constructor(private readonly onFault: OnFault) {}

  run(job: Promise<unknown>): void {
    const watched = job.then(
      () => this.jobs.delete(watched),
      (error) => {
        this.jobs.delete(watched);
        this.onFault(error);
      },
    ) as Promise<unknown>;
    this.jobs.add(watched);
  }

  async idle(): Promise<void> {
    while (this.jobs.size > 0) await Promise.all(this.jobs);
  }
}
