/** Receives an error that a background service cannot recover from. The service's owner then stops it. */
export type OnError = (error: unknown) => void;

/** Tracks promises that nobody awaits. It reports their failures, and lets a shutdown wait for them. */
export class Background {
  private jobs = 0;
  private readonly waiters: (() => void)[] = [];

  constructor(private readonly onError: OnError) {}

  run(job: Promise<unknown>): void {
    this.jobs++;
    job.then(this.finish, this.fail);
  }

  async idle(): Promise<void> {
    while (this.jobs > 0) await new Promise<void>((wake) => this.waiters.push(wake));
  }

  private readonly finish = (): void => {
    if (--this.jobs === 0) for (const wake of this.waiters.splice(0)) wake();
  };

  private readonly fail = (error: unknown): void => {
    this.finish();
    this.onError(error);
  };
}
