import { programExitLine, summarizeError } from "../../core/runs/error-summary.js";
import { shorten } from "../../util/text.js";
import { oneLine, stripControls, terminal } from "./terminal.js";

/** Returns true for a line that freshet added to a task's error. */
const isNote = (line: string): boolean => /^This is not a transient error|^The task ran in /.test(line);

/** Normalizes a line for comparison. A log shows a stack frame with its whole path, and an error may not. */
const normalize = (line: string): string =>
  /^\s*at .*?([^\s(/]+:\d+:\d+)/.exec(line)?.[1] ?? line.replace(/^…|^.*\r(?=.)/, "").trim();

/** Formats an error with the end of its task's log. Lines that the error quotes from the log are shown only once. */
export function errorWithLog(error: string, log: readonly string[]): { headline: string; lines: string[] } {
  const [first = "", ...rest] = error.split("\n");
  const isProgram = programExitLine.test(first);
  const isLogged = (line: string): boolean => log.some((logged) => normalize(logged) === normalize(line));
  const quoted = rest.filter((line) => line.trim() !== "" && !isNote(line));
  const [from, to] = [quoted.findIndex(isLogged), quoted.findLastIndex(isLogged)];
  // A program's error only repeats its log, unless its stdout has filled all the log lines that are shown.
  const before = from === -1 ? quoted : isProgram ? [] : quoted.slice(0, from);
  const after = from === -1 || isProgram ? [] : quoted.slice(to + 1);
  return {
    headline: stripControls(isProgram ? summarizeError(error, Infinity) : first),
    lines: [
      ...before.map(stripControls),
      ...log.map((line) => `${terminal.paint("dim", "│")} ${oneLine(shorten(line, 500))}`),
      ...[...after, ...rest.filter(isNote)].map(stripControls),
    ],
  };
}
