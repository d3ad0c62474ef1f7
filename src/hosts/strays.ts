/** What is held back of a script's top-level output. */
const heldBytesMax = 1024 * 1024;

/** A host's output that is no task's. It is held back until the graph has said which variables are secret. */
export class Strays {
  private held: Buffer[] = [];
  private heldBytes = 0;
  private mask: ((text: string) => string) | undefined;

  constructor(private readonly show: (text: string) => void) {}

  write(bytes: Buffer): void {
    if (this.mask) this.show(this.mask(bytes.toString()));
    else if (this.heldBytes < heldBytesMax) this.held.push(Buffer.from(bytes));
    this.heldBytes += bytes.length;
  }

  maskWith(mask: (text: string) => string): void {
    this.mask = mask;
    if (this.held.length > 0) this.write(Buffer.concat(this.held.splice(0)));
  }
}
