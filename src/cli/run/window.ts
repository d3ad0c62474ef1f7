/** Says when the next run of a range may be opened. Runs that only wait leave room for others. */
export class RunWindow {
  private open = 0;
  private waiting = 0;
  private wake: (() => void) | undefined;

  constructor(
    private readonly workingMax: number,
    private readonly waitingMax: number,
  ) {}

  /** For one caller at a time. */
  async enter(): Promise<{ readonly setWaiting: (isWaiting: boolean) => void; leave(): void }> {
    while (this.open - Math.min(this.waiting, this.waitingMax) >= this.workingMax) {
      await new Promise<void>((wake) => {
        this.wake = wake;
      });
    }
    this.open++;
    let waits = false;
    const setWaiting = (isWaiting: boolean): void => {
      this.waiting += Number(isWaiting) - Number(waits);
      waits = isWaiting;
      this.wake?.();
    };
    const leave = (): void => {
      this.open--;
      setWaiting(false);
    };
    return { setWaiting, leave };
  }
}
