/** What is held back of a script's top-level output. */
const heldBytesMax = 1024 * 1024;

/** A host's output that is no task's. It is held back until the graph has said which variables are secret. */
export class Strays {
  private held: Buffer[] = [];
  private heldBytes = 0;
  private mask: ((text: string) => string) | undefined;

  constructor(private readonly show: (text: string) => void) {}

  write(bytes: Buffer): void {
    if (!this.mask && this.heldBytes >= heldBytesMax) return;
    this.held.push(Buffer.from(bytes));
    this.heldBytes += bytes.length;
    if (this.heldBytes >= heldBytesMax) this.flush();
    else if (bytes.includes("\n")) this.showLines();
  }

  maskWith(mask: (text: string) => string): void {
    this.mask = mask;
    this.showLines();
  }

  /** Shows a last line that has no end. */
  flush(): void {
    this.showUpTo(({ length }) => length);
  }

  /** Whole lines only, since a secret may arrive in pieces. */
  private showLines(): void {
    this.showUpTo((bytes) => bytes.lastIndexOf("\n") + 1);
  }

  private showUpTo(endOf: (bytes: Buffer) => number): void {
    if (!this.mask || this.heldBytes === 0) return;
    const bytes = Buffer.concat(this.held);
    const end = endOf(bytes);
    [this.held, this.heldBytes] = [[bytes.subarray(end)], bytes.length - end];
    if (end > 0) this.show(this.mask(bytes.toString("utf8", 0, end)));
  }
}
