import { limits } from "../core/limits.js";
import { UserError } from "../util/errors.js";
import { plural } from "../util/text.js";

/** The path from the top of a document to a table, field or item. */
export type Path = readonly (string | number)[];

/** A problem that validation found. It becomes a `Diagnostic` later, so a valid file never pays for line numbers. */
export interface Finding {
  readonly path: Path;
  readonly message: string;
  /** Points at the field's name instead of its value. */
  readonly onKey?: boolean | undefined;
  /** Points at this text within the value. */
  readonly within?: string | undefined;
  /** Computes the hint. It is lazy, since finding a similar name may search every name in the file. */
  readonly hint?: (() => string | undefined) | undefined;
}

const hintsMax = 200;

/** Returns a finding's hint, but only for the first findings, since each hint may search every name in the file. */
export function hintOf(finding: Finding, position: number): string | undefined {
  return position < hintsMax ? finding.hint?.() : undefined;
}

/** Limits the findings to the number that is shown, and adds one that gives the total. */
export function shownFindings(findings: readonly Finding[]): readonly Finding[] {
  if (findings.length <= limits.faults) return findings;
  const message = `it has ${plural(findings.length, "fault")}, of which ${limits.faults} are shown`;
  return [{ path: [], message }, ...findings.slice(0, limits.faults)];
}

/** An error or a warning about a definition, with its position in a file. */
export interface Diagnostic {
  readonly severity: "error" | "warning";
  readonly file: string;
  /** The line, starting at 1. `column` also starts at 1, and counts characters. */
  readonly line: number;
  readonly column: number;
  /** The number of characters to underline. */
  readonly length: number;
  /** The line's text. For a very long line it is an excerpt, which begins at the column `text_column`. */
  readonly text: string;
  readonly text_column?: number | undefined;
  readonly message: string;
  readonly hint: string | undefined;
}

export class DefinitionError extends UserError {
  override name = "DefinitionError";

  constructor(
    file: string,
    readonly faults: readonly Diagnostic[],
  ) {
    super(
      `${file} has ${plural(faults.length, "fault")}; the first is on line ${faults[0]?.line}${faults[0]?.file === file ? "" : ` of ${faults[0]?.file}`}: ${faults[0]?.message}`,
    );
  }
}
