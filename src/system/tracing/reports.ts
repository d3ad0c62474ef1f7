// Sets the tracers up for a program, and reads what they and the program itself have reported.
// A tracer's line is a JSON array: its language, "unseen", ["run", cwd, ...argv], or [use, path, stamp or pattern].
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, dirname, resolve } from "node:path";
import { decodeText } from "../../model/encoding.js";
import { type Access, isCodeFile, joinTraces, type Trace } from "../../model/trace.js";
import type { Environment } from "../../model/world.js";
import type { Scan } from "./scan.js";

let preload: string | undefined;

/** The variables that make Python and Node report to `file`, for a program whose environment is otherwise `env`. */
export function tracingVariables(file: string, env: Environment): Record<string, string> {
  preload ??= createRequire(import.meta.url).resolve("#preload");
  const [folder, option] = [dirname(preload), `--require ${JSON.stringify(preload)}`];
  const { PYTHONPATH = "", NODE_OPTIONS = "" } = env;
  return {
    FRESHET_TRACE: file,
    PYTHONPATH: [folder, ...PYTHONPATH.split(delimiter).filter((each) => PYTHONPATH && each !== folder)].join(
      delimiter,
    ),
    NODE_OPTIONS: NODE_OPTIONS.includes(option) ? NODE_OPTIONS : `${option} ${NODE_OPTIONS}`.trim(),
  };
}

function linesOf(file: string): string[] {
  try {
    return decodeText(readFileSync(file)).split(/\r?\n/);
  } catch {
    return [];
  }
}

/** Python gives a glob whole. Its folder is the part before the first wildcard. */
function listingOf(folder: string, glob: string): Access {
  const fixed = /^(?:[^*?[]*\/)?/.exec(glob)?.[0] ?? "";
  return { use: "list", path: resolve(folder, fixed), pattern: glob.slice(fixed.length) || "*" };
}

/** Gives what the tracers wrote to `file`, with what the scan of the command found. */
export function traceOf(scan: Scan, file: string | undefined, cwd: string, env: Environment): Trace {
  const [accesses, languages]: [Access[], Set<string>] = [[], new Set()];
  let hasNativeReader = false;
  scan.isBefore = false;
  for (const line of new Set(file ? linesOf(file) : [])) {
    const [word = "", path = "", ...rest] = parsed(line);
    const [detail = ""] = rest;
    if (word === "unseen") hasNativeReader = true;
    else if (word === "run") scan.start(rest, path, env);
    else if (word === "list") accesses.push(listingOf(path, detail));
    else if (word === "write") accesses.push({ use: word, path });
    else if (word === "code" || word === "read" || word === "named") accesses.push({ use: word, path, stamp: detail });
    else languages.add(word);
  }
  const files = new Set(accesses.map(({ path }) => path));
  if (hasNativeReader) for (const path of files) if (isCodeFile(path)) scan.addDataOf(path, cwd);
  return joinTraces({ accesses }, scan.finish({ languages, files, hasNativeReader }));
}

function parsed(line: string): string[] {
  try {
    return JSON.parse(line);
  } catch {
    // A program that was killed may have left half a line.
    return [];
  }
}

/** A depfile has a path on each line, or a rule as a compiler writes it for make. */
export function readDepfile(file: string, cwd: string, use: "read" | "code" = "read"): Trace {
  const lines = linesOf(file).join("\n").replaceAll("\\\n", " ").split("\n");
  // As rustc writes them.
  const variables = lines.flatMap((line) => /^# env-dep:([^=\s]+)/.exec(line)?.[1] ?? []);
  const paths = lines.flatMap((line) => {
    if (line.startsWith("# ")) return [];
    const rule = /^[^:]*:(?:\s(.*))?$/.exec(line);
    if (!rule) return line.trim() || [];
    return (rule[1]?.match(/(?:\\.|\S)+/g) ?? []).map((word) => word.replace(/\\([ #])/g, "$1").replaceAll("$$", "$"));
  });
  return { accesses: paths.map((path) => ({ use, path: resolve(cwd, path) })), variables };
}
