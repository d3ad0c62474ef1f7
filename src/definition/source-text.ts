import { countBelow } from "../util/collections/sorted.js";
import { decodeText, utf16Refusal } from "../util/encoding.js";
import { DefinitionError, type Diagnostic } from "./diagnostics.js";

export const nodeHeaders = /^[ \t]*\[\[[ \t]*node[ \t]*\]\]/gm;

const wholeLineLength = 2000;
/** The characters to show on each side of a diagnostic in a longer line. */
const excerptLength = 400;

export class SourceText {
  private starts: number[] | undefined;
  /** The offsets of the second halves of surrogate pairs. */
  private halves: number[] | undefined;

  constructor(
    readonly file: string,
    readonly text: string,
  ) {}

  offsetOf(line: number, column: number): number {
    return (this.lineStarts()[line - 1] ?? this.text.length) + column - 1;
  }

  diagnosticAt(start: number, end: number, message: string, hint?: string): Diagnostic {
    const starts = this.lineStarts();
    const line = Math.max(1, countBelow(starts, start + 1));
    const [lineStart, lineEnd] = [starts[line - 1] ?? 0, (starts[line] ?? this.text.length + 1) - 1];
    // Thousands of diagnostics may share one line, so nothing here takes time or memory in proportion to its length.
    const isLong = lineEnd - lineStart > wholeLineLength;
    const edge = (offset: number): number =>
      Math.min(lineEnd, Math.max(lineStart, offset + 1 - this.characters(offset, offset + 1)));
    const [from, to] = isLong ? [edge(start - excerptLength), edge(start + excerptLength)] : [lineStart, lineEnd];
    return {
      severity: "error",
      file: this.file,
      line,
      column: this.characters(lineStart, Math.min(start, lineEnd)) + 1,
      length: Math.max(1, this.characters(start, Math.min(end, lineEnd))),
      text: this.text.slice(from, to),
      text_column: isLong ? this.characters(lineStart, from) + 1 : undefined,
      message,
      hint,
    };
  }

  errorAt(offset: number, message: string, hint?: string): DefinitionError {
    return new DefinitionError(this.file, [this.diagnosticAt(offset, offset + 1, message, hint)]);
  }

  private characters(from: number, to: number): number {
    this.halves ??= Array.from(this.text.matchAll(/[\udc00-\udfff]/g), (match) => match.index);
    return to - from - (countBelow(this.halves, to) - countBelow(this.halves, from));
  }

  private lineStarts(): number[] {
    this.starts ??= [0, ...Array.from(this.text.matchAll(/\n/g), (match) => match.index + 1)];
    return this.starts;
  }
}

/** Decodes a source file. Line ends become LF, so that a multi-line command is the same however it was saved. */
export function decodeSource(file: string, bytes: Uint8Array): SourceText {
  const refusal = utf16Refusal("the file", bytes);
  if (refusal) throw new SourceText(file, "").errorAt(0, refusal);
  const decode = (fatal: boolean): SourceText =>
    new SourceText(file, decodeText(bytes, { fatal }).replace(/\r\n?/g, "\n"));
  try {
    return decode(true);
  } catch {
    const lossy = decode(false);
    throw lossy.errorAt(lossy.text.indexOf("\ufffd"), "the file is not UTF-8 text", "save it as UTF-8");
  }
}
