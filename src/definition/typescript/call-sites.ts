// Finds the position of a script's diagnostics. A stack gives the builder call, and a text search finds the option.
import { readFileSync } from "node:fs";
import { isAbsolute, relative } from "node:path";
import { type Diagnostic, type Finding, hintOf } from "../diagnostics.js";
import { decodeSource, SourceText } from "../source-text.js";

export interface CallSite {
  readonly path: string;
  readonly line: number;
  readonly column: number;
}

export function callSitesIn(stack: string): CallSite[] {
  return Array.from(
    stack.matchAll(/^\s+at (?:.*? \()?(?:async )?(?:file:\/\/)?(\/.*):(\d+):(\d+)\)?$/gm),
    ([, path = "", line, column]) => ({
      path,
      line: Number(line),
      column: Number(column),
    }),
  );
}

function shownPath(path: string, from = process.cwd()): string {
  const nearby = isAbsolute(path) ? relative(from, path) : path;
  return nearby.startsWith("../../") ? path : nearby;
}

/** Returns the words to search for, in order, to get from a builder call to the text that a finding is about. */
function wordsOf({ path, message, within }: Finding): string[] {
  const steps = path.slice(path[0] === "graph" ? 1 : 2).filter((step) => step !== "name" || path[0] === "graph");
  const keys = steps.flatMap((step) => (step === "params" ? "({" : typeof step === "string" ? step : []));
  const item = typeof steps.at(-1) === "number" ? /"([^"]*)"[^"]*$/.exec(message)?.[1] : undefined;
  return [...keys, ...(within ? [within] : item ? [`"${item}"`, `'${item}'`] : [])];
}

export class ScriptLocator {
  private readonly read = new Map<string, SourceText>();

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
    findings: readonly Finding[],
    severity: Diagnostic["severity"],
    siteOf: (finding: Finding) => CallSite | undefined,
  ): Diagnostic[] {
    return findings
      .map((finding, position) => ({
        ...this.diagnosticAt(siteOf(finding), finding.message, hintOf(finding, position), wordsOf(finding)),
        severity,
      }))
      .sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column);
  }

  private sourceOf(path: string): SourceText {
    let source = this.read.get(path);
    try {
      source ??= decodeSource(shownPath(path), readFileSync(path));
    } catch {
      source = new SourceText(shownPath(path), "");
    }
    this.read.set(path, source);
    return source;
  }
}
