// Masks text that arrives in pieces, with the same result wherever the pieces are cut.
import { contextLength, maskSpans, type Needle, safeLength, secretSpans } from "./search.js";

/** How much released text is kept, since a label or a URL's start may be released before its password is complete. */
const contextMax = contextLength + 256;

/** The most text to hold back, because a secret that overlaps itself, such as a row of x, may go on for ever. */
const heldMax = 262_144;

export class MaskedStream {
  /** `context` is the end of the released text, and `undecided` is held back because it may start a secret. */
  private context = "";
  private undecided = "";

  constructor(public needles: readonly Needle[]) {}

  /** Adds a piece, and returns the masked text that is now safe to release. */
  write(piece: string): string {
    const text = this.context + this.undecided + piece;
    const [from, spans] = [this.context.length, secretSpans(text, this.needles)];
    const safe = safeLength(text, this.needles);
    const cut = spans.find(([start, end]) => start < safe && safe < end && safe - start < heldMax);
    const to = Math.max(from, cut?.[0] ?? safe);
    [this.context, this.undecided] = [text.slice(Math.max(0, to - contextMax), to), text.slice(to)];
    return maskSpans(text, spans, from, to);
  }

  /** Adds the last piece, and returns all that is left. */
  end(piece: string): string {
    const text = this.write(piece) + this.rest();
    [this.context, this.undecided] = ["", ""];
    return text;
  }

  /** Returns the undecided text, masked as if nothing followed. */
  rest(): string {
    const text = this.context + this.undecided;
    return maskSpans(text, secretSpans(text, this.needles), this.context.length);
  }
}
