// Locates a TypeScript graph's diagnostics. A stack gives the builder call, and a text search finds the option.

import { readFileSync } from "node:fs";
import { isAbsolute, relative } from "node:path";
import type { TableProblem } from "../../core/graph/table.js";
import { memoize } from "../../util/collections/memoize.js";
import { type Diagnostic, hintOf } from "../diagnostics.js";
import { decodeSource, SourceText } from "../source-text.js";

export interface CallSite {
  readonly path: string;
  readonly line: number;
  readonly column: number;
}

export function callSitesIn(stack: string): CallSite[] {
  const frames = stack.matchAll(/^\s+at (?:.*? \()?(?:async )?(?:file:\/\/)?(\/.*):(\d+):(\d+)\)?$/gm);
  return Array.from(frames, ([, path = "", line, column]) => ({ path, line: Number(line), column: Number(column) }));
}

function shownPath(path: string): string {
  const nearby = isAbsolute(path) ? relative(".", path) : path;
  return nearby.startsWith("../../") ? path : nearby;
}

/** Returns the words to search for, in order, to get from a builder call to the text that a finding is about. */
function wordsOf({ path, message, within }: TableProblem): string[] {
  const steps = path.slice(path[0] === "graph" ? 1 : 2).filter((step) => step !== "name" || path[0] === "graph");
  const keys = steps.flatMap((step) => (step === "params" ? "({" : typeof step === "string" ? step : []));
  const item = typeof steps.at(-1) === "number" ? /"([^"]*)"[^"]*$/.exec(message)?.[1] : undefined;
  return [...keys, ...(within ? [within] : item ? [`"${item}"`, `'${item}'`] : [])];
}

export class ScriptLocator {
  /** `file` is used for a diagnostic that has no call site. */
  constructor(private readonly file: string) {}

  diagnosticAt(
    site: CallSite | undefined,
    message: string,
    hint: string | undefined,
    words: readonly string[] = [],
  ): Diagnostic {
    const source = this.sourceOf(site?.path ?? this.file);
    const start = site ? source.offsetOf(site.line, site.column) : 0;
    // The search stops at the next builder call.
    const call = source.text.slice(start, start + 4000).split(/\.(?:asset|task|check|source|alert)\(/, 1)[0] ?? "";
    let [at, length] = [0, /^\w*/.exec(call)?.[0].length ?? 1];
    for (const word of words) {
      const found = call.indexOf(word, at);
      if (found !== -1) [at, length] = [found, word.length];
    }
    return source.diagnosticAt(start + at, start + at + length, message, hint);
  }

  locate(
    findings: readonly TableProblem[],
    severity: Diagnostic["severity"],
    siteOf: (finding: TableProblem) => CallSite | undefined,
  ): Diagnostic[] {
    return findings
      .map((finding, position) => ({
        ...this.diagnosticAt(siteOf(finding), finding.message, hintOf(finding, position), wordsOf(finding)),
        severity,
      }))
      .sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column);
  }

  private readonly sourceOf = memoize((path: string): SourceText => {
    try {
      return decodeSource(shownPath(path), readFileSync(path));
    } catch {
      return new SourceText(shownPath(path), "");
    }
  });
}
