// Remembers the writes that a watch may leave out, so that their messages need not be decoded.

/** Bounds the memory of writes that the watch never receives, since they do not match or were overwritten. */
const rememberedMax = 10_000;
/** How long the watch waits for a commit's responses. Other writers' changes wait with it. */
const waitMaxMs = 50;

export class KnownWrites {
  private readonly keys = new Map<number, string>();
  private sending?: Promise<unknown>;

  /** Notes a commit in flight, whose messages may reach the watch before its responses tell their revisions. */
  expect(sending: Promise<unknown>): void {
    this.sending = sending;
    const done = (): void => {
      if (this.sending === sending) this.sending = undefined;
    };
    sending.then(done, done);
  }

  /** Resolves once the commit in flight, if any, has told its revisions or has taken too long. */
  untilTold(): Promise<void> | undefined {
    const { sending } = this;
    return (
      sending &&
      new Promise((resolve) => {
        const timer = setTimeout(resolve, waitMaxMs);
        const done = (): void => {
          clearTimeout(timer);
          resolve();
        };
        sending.then(done, done);
      })
    );
  }

  add(revision: number, key: string): void {
    if (this.keys.size >= rememberedMax) this.keys.clear();
    this.keys.set(revision, key);
  }

  /** Returns the key of a known write, and forgets it. */
  take(revision: number): string | undefined {
    const key = this.keys.get(revision);
    this.keys.delete(revision);
    return key;
  }
}
