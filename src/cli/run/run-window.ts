export type OnWaiting = (isWaiting: boolean) => void;

/** Limits how many runs of a range are open at once. Runs that are only waiting leave room for others. */
export class RunWindow {
  private open = 0;
  private waiting = 0;
  private wake: (() => void) | undefined;

  constructor(
    private readonly workingMax: number,
    private readonly waitingMax: number,
  ) {}

  /** Waits until this many more runs may be opened. Only one caller may wait at a time. */
  async hasRoomFor(count: number): Promise<void> {
    while (this.open - Math.min(this.waiting, this.waitingMax) + count > this.workingMax) {
      await new Promise<void>((wake) => {
        this.wake = wake;
      });
    }
  }

  /** Opens a run, for which there must be room. */
  enter(): { readonly setWaiting: OnWaiting; leave(): void } {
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
