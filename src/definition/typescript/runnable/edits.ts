// Applies edits to a bundle's code. They keep every line's number, so that the source map stays valid.

import type { AnyNode } from "acorn";
import { countBelow } from "../../../util/collections/sorted.js";
import type { CodeSpan } from "../bundle/syntax.js";

export interface Edit extends CodeSpan {
  readonly text: string;
}

/** The syntax nodes that may need an edit, each with its parent. Parents come first. */
export type SyntaxNodes = readonly (readonly [node: AnyNode, parent: AnyNode | undefined])[];

/** Replaces all but the line breaks with spaces, so that the following code keeps its column too. */
export const blank = (text: string): string => text.replace(/[^\n]/g, " ");

export class EditedCode {
  readonly code: string;
  /** For each edit in order: where it ended in the original, and how far the code after it has moved. */
  private readonly ends: number[] = [];
  private readonly shifts: number[] = [];

  /** Applies `edits`, which must not overlap. */
  constructor(original: string, edits: readonly Edit[]) {
    let [code, at] = ["", 0];
    for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
      code += original.slice(at, start) + text;
      at = end;
      this.ends.push(end);
      this.shifts.push(code.length - end);
    }
    this.code = code + original.slice(at);
  }

  /** Returns the edited text of a span of the original. The span's ends must not lie inside an edit. */
  textOf({ start, end }: CodeSpan): string {
    return this.code.slice(this.moved(start), this.moved(end));
  }

  private moved(position: number): number {
    return position + (this.shifts[countBelow(this.ends, position + 1) - 1] ?? 0);
  }
}
