// Masks text that arrives in pieces, so that it reads the same wherever they are cut.
import { contextLength, masked, type Needle, settledLength, spansIn } from "./search.js";

/** A label, or a URL's start, may have been given out before its password is settled. */
const reach = contextLength + 256;

/** A secret that overlaps itself, such as a row of x, may go on for ever. */
const heldMax = 262_144;

export class MaskedStream {
  /** The end of what has been given out, and then what may turn out to be the start of a secret. */
  private context = "";
  private undecided = "";

  constructor(public needles: readonly Needle[]) {}

  /** Gives all that is settled by now. */
  write(piece: string): string {
    const text = this.context + this.undecided + piece;
    const [from, spans] = [this.context.length, spansIn(text, this.needles)];
    const settled = settledLength(text, this.needles);
    const cut = spans.find(([start, end]) => start < settled && settled < end && settled - start < heldMax);
    const to = Math.max(from, cut?.[0] ?? settled);
    [this.context, this.undecided] = [text.slice(Math.max(0, to - reach), to), text.slice(to)];
    return masked(text, spans, from, to);
  }

  /** Gives all that is left, with a last piece. */
  end(piece: string): string {
    const text = this.write(piece) + this.rest();
    [this.context, this.undecided] = ["", ""];
    return text;
  }

  /** What is held back, as it reads if nothing follows. */
  rest(): string {
    const text = this.context + this.undecided;
    return masked(text, spansIn(text, this.needles), this.context.length);
  }
}
