import { gistOf, programEnding } from "../model/cause.js";
import { shorten } from "../model/text.js";
import { harmless, oneLine, terminal } from "./terminal.js";

/** Returns true for a line that freshet added to a task's error. */
const isNote = (line: string): boolean => /^This is not a transient error|^The task ran in /.test(line);

/** Normalizes a line for comparison. A log shows a stack frame with its whole path, and an error may not. */
const essenceOf = (line: string): string =>
  /^\s*at .*?([^\s(/]+:\d+:\d+)/.exec(line)?.[1] ?? line.replace(/^…|^.*\r(?=.)/, "").trim();

/** Formats an error with the end of its task's log. Lines that the error quotes from the log are shown only once. */
export function withLog(error: string, log: readonly string[]): { headline: string; lines: string[] } {
  const [first = "", ...rest] = error.split("\n");
  const isProgram = programEnding.test(first);
  const isLogged = (line: string): boolean => log.some((logged) => essenceOf(logged) === essenceOf(line));
  const quoted = rest.filter((line) => line.trim() !== "" && !isNote(line));
  const [from, to] = [quoted.findIndex(isLogged), quoted.findLastIndex(isLogged)];
  // A program's error only repeats its log, unless its stdout has filled all the log lines that are shown.
  const before = from === -1 ? quoted : isProgram ? [] : quoted.slice(0, from);
  const after = from === -1 || isProgram ? [] : quoted.slice(to + 1);
  return {
    headline: harmless(isProgram ? gistOf(error, Infinity) : first),
    lines: [
      ...before.map(harmless),
      ...log.map((line) => `${terminal.paint("dim", "│")} ${oneLine(shorten(line, 500))}`),
      ...[...after, ...rest.filter(isNote)].map(harmless),
    ],
  };
}
