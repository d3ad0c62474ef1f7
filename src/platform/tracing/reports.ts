// Reads what the tracers, and a program itself, have reported.
// A tracer's line is a JSON array: its language, "unseen", ["run", cwd, ...argv], or [use, path, stamp or pattern].
// A pattern is followed by "dotfiles" if it matches those too.
import { dirname, resolve } from "node:path";
import type { Environment } from "../../core/platform.js";
import { isCodeFile, isSettingsFile } from "../../core/staleness/file-kinds.js";
import { type FileAccess, joinTraces, type Trace } from "../../core/staleness/trace.js";
import { tryOr } from "../../util/try-or.js";
import { textForTask, textOrEmpty } from "../folders.js";
import type { TracerReport } from "./interpreted.js";
import { readScriptText } from "./named-files.js";
import type { CommandScan } from "./scan.js";

const emptyReport: TracerReport = { languages: new Set(), files: new Set(), hasNativeReader: false };

/** Splits a glob that Python reported whole. Its folder is the part before the first wildcard. */
export function listingOf(folder: string, glob: string): FileAccess {
  const fixed = /^(?:[^*?[]*\/)?/.exec(glob)?.[0] ?? "";
  return { use: "list", path: resolve(folder, fixed), pattern: glob.slice(fixed.length) || "*" };
}

/** Parses the lines that the tracers wrote to a file. A program that was killed may have left half a line. */
export const linesIn = (file: string): string[][] =>
  Array.from(new Set(textOrEmpty(file).split("\n")), (line) => tryOr((): string[] => JSON.parse(line), []));

/** Returns what the tracers wrote to `file`, joined with what the scan of the command found. */
export function readTrace(scan: CommandScan, file: string | undefined, cwd: string, ...envs: Environment[]): Trace {
  scan.files.isBefore = false;
  return file ? traceOfLines(scan, linesIn(file), cwd, ...envs) : scan.finish(emptyReport);
}

export function traceOfLines(
  scan: CommandScan,
  lines: readonly (readonly string[])[],
  cwd: string,
  ...envs: Environment[]
): Trace {
  const [accesses, languages]: [FileAccess[], Set<string>] = [[], new Set()];
  let hasNativeReader = false;
  for (const [word = "", path = "", ...rest] of lines) {
    const [detail = "", reach] = rest;
    if (word === "unseen") hasNativeReader = true;
    else if (word === "run") scan.start(rest, path, ...envs);
    else if (word === "list")
      accesses.push({ ...listingOf(path, detail), reach: reach === "dotfiles" ? reach : undefined });
    else if (word === "write") accesses.push({ use: word, path });
    else if (word === "code" || word === "read" || word === "named") accesses.push({ use: word, path, stamp: detail });
    else languages.add(word);
  }
  const files = new Set(accesses.map(({ path }) => path));
  for (const path of hasNativeReader ? files : []) {
    if (isCodeFile(path)) scan.files.addData(readScriptText(path), [cwd, dirname(path)]);
    else if (isSettingsFile(path) || path.endsWith(".json"))
      scan.files.addDataInSettings(readScriptText(path), [cwd, dirname(path)]);
  }
  const code = accesses.flatMap(({ use, path }) => (use === "code" || isCodeFile(path) ? path : []));
  return joinTraces({ accesses }, scan.finish({ languages, files, code, hasNativeReader }));
}

/** Reads a depfile, which has a path on each line, or a rule as a compiler writes it for make. */
export function readDepfile(file: string, cwd: string, use: "read" | "code" = "read"): Trace {
  const lines = textForTask(file, "its $FRESHET_DEPFILE")
    .replace(/\\\r?\n/g, " ")
    .split(/\r?\n/);
  // rustc lists environment variables in this form.
  const variables = lines.flatMap((line) => /^# env-dep:([^=\s]+)/.exec(line)?.[1] ?? []);
  const paths = lines.flatMap((line) => {
    if (line.startsWith("# ")) return [];
    const rule = /^[^:]*:(?:\s(.*))?$/.exec(line);
    if (!rule) return line.trim() || [];
    return (rule[1]?.match(/(?:\\.|\S)+/g) ?? []).map((word) => word.replace(/\\([ #])/g, "$1").replaceAll("$$", "$"));
  });
  return { accesses: paths.map((path) => ({ use, path: resolve(cwd, path) })), variables };
}
