// A file's text, and places in it.
import { decodeText } from "../model/encoding.js";
import { DefinitionError, type Fault } from "./faults.js";

export class Source {
  private starts: number[] | undefined;

  constructor(
    readonly file: string,
    readonly text: string,
  ) {}

  offsetOf(line: number, column: number): number {
    return (this.lineStarts()[line - 1] ?? this.text.length) + column - 1;
  }

  faultAt(start: number, end: number, message: string, hint?: string): Fault {
    const starts = this.lineStarts();
    let [low, high] = [0, starts.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((starts[middle] ?? 0) <= start) low = middle;
      else high = middle - 1;
    }
    const lineStart = starts[low] ?? 0;
    const text = this.text.slice(lineStart, starts[low + 1]).replace(/\r?\n$/, "");
    const characters = (from: number, to: number): number =>
      text.slice(from - lineStart, to - lineStart).replace(/[\udc00-\udfff]/g, "").length;
    return {
      severity: "error",
      file: this.file,
      line: low + 1,
      column: characters(lineStart, start) + 1,
      length: Math.max(1, characters(start, end)),
      text,
      message,
      hint,
    };
  }

  errorAt(offset: number, message: string, hint?: string): DefinitionError {
    return new DefinitionError(this.file, [this.faultAt(offset, offset + 1, message, hint)]);
  }

  private lineStarts(): number[] {
    this.starts ??= [0, ...Array.from(this.text.matchAll(/\n/g), (match) => match.index + 1)];
    return this.starts;
  }
}

/**
 * Takes UTF-8 and UTF-16, with or without a byte order mark. Line ends become LF, so that a command
 * in a multi-line string reads the same however the file was saved.
 */
export function decodeSource(file: string, bytes: Uint8Array): Source {
  const decode = (fatal: boolean): Source => new Source(file, decodeText(bytes, { fatal }).replace(/\r\n?/g, "\n"));
  try {
    return decode(true);
  } catch {
    const lossy = decode(false);
    throw lossy.errorAt(lossy.text.indexOf("\ufffd"), "the file is not UTF-8 text", "save it as UTF-8");
  }
}
