import { UserError } from "../model/errors.js";
import { limits } from "../model/limits.js";
import { plural } from "../model/text.js";

/** From the top of the document down to a table, key or item. */
export type Path = readonly (string | number)[];

/** A fault as the checks find it. Only a faulty file pays for finding lines and columns. */
export interface Finding {
  readonly path: Path;
  readonly message: string;
  /** Point at the key and not at its value. */
  readonly onKey?: boolean | undefined;
  /** Point at this text within the value. */
  readonly within?: string | undefined;
  /** Deferred, since a search for a near miss may cover every name in the file. */
  readonly hint?: (() => string | undefined) | undefined;
}

const hintsMax = 200;

/** Each near miss is a search through all names, so a file with thousands of faults gets hints for the first ones. */
export function hintOf(finding: Finding, position: number): string | undefined {
  return position < hintsMax ? finding.hint?.() : undefined;
}

/** The first ones, and one that counts the rest. */
export function shownFindings(findings: readonly Finding[]): readonly Finding[] {
  if (findings.length <= limits.faults) return findings;
  const message = `it has ${plural(findings.length, "fault")}, of which ${limits.faults} are shown`;
  return [{ path: [], message }, ...findings.slice(0, limits.faults)];
}

export interface Fault {
  readonly severity: "error" | "warning";
  readonly file: string;
  /** From 1, as is `column`, which counts characters. */
  readonly line: number;
  readonly column: number;
  /** How many characters to underline. */
  readonly length: number;
  /** The line's text. Of a very long line it is a part, which begins at the column `text_column`. */
  readonly text: string;
  readonly text_column?: number | undefined;
  readonly message: string;
  readonly hint: string | undefined;
}

export class DefinitionError extends UserError {
  override name = "DefinitionError";

  constructor(
    file: string,
    readonly faults: readonly Fault[],
  ) {
    super(
      `${file} has ${plural(faults.length, "fault")}; the first is on line ${faults[0]?.line}${faults[0]?.file === file ? "" : ` of ${faults[0]?.file}`}: ${faults[0]?.message}`,
    );
  }
}
