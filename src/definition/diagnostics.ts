import type { TableProblem } from "../core/graph/table.js";
import { limits } from "../core/limits.js";
import { UserError } from "../util/errors.js";
import { plural } from "../util/text.js";

const hintsMax = 200;

/** Returns a finding's hint, but only for the first findings, since each hint may search every name in the file. */
export function hintOf(finding: TableProblem, position: number): string | undefined {
  return position < hintsMax ? finding.hint?.() : undefined;
}

/** Limits the findings to the number that is shown, and adds one that gives the total. */
export function shownFindings(findings: readonly TableProblem[]): readonly TableProblem[] {
  if (findings.length <= limits.faults) return findings;
  const message = `it has ${plural(findings.length, "error")}, of which ${limits.faults} are shown`;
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
  readonly text_column?: number;
  readonly message: string;
  readonly hint: string | undefined;
}

export class DefinitionError extends UserError {
  override name = "DefinitionError";

  constructor(
    file: string,
    readonly faults: readonly Diagnostic[],
  ) {
    const [first] = faults;
    const where = `line ${first?.line}${first?.file === file ? "" : ` of ${first?.file}`}`;
    super(`${file} has ${plural(faults.length, "error")}; the first is on ${where}: ${first?.message}`);
  }
}
