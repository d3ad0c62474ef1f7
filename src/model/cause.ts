// The line of a failure that says what went wrong. Programs follow it with frames, versions and summaries.
import { shorten } from "./text.js";

const lineCharacters = 1000;
const causeCharacters = 400;
/** An error with more lines than this behind it, frames aside, was one that the program got over. */
const errorWithin = 20;
const wordsWithin = 5;

const anyOf = (...patterns: readonly RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"));

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it finds.
const terminalCodes = /\u001b\[[\d;?]*[A-Za-z]/g;
/** dbt begins each message with the time, and Python frames the exceptions of a group. */
const margin = /^\d\d:\d\d:\d\d {2,}|^ +\| (?=[\w.]+(?:Error|Exception)\b)/;

const saysNothing = anyOf(
  /^[\s!-/:-@[-`{-~\u2026\u2500-\u257f]*$|^\s+at |^\s*\.\.\. \d+ /,
  /^Node\.js v\d|^\(Use `node |^Require stack:|^npm (?:error|ERR!|notice)/,
  /^Traceback \(most|^During handling of|^The above exception|^\(Background on this error/,
  /^goroutine \d+ |^exit status \d+$|^\[signal SIG/,
  /^stack backtrace:|^note: |^For more information about|^error: (?:could not compile|aborting due to)/,
  /^Done\. PASS=|^compiled code at |^g?make(?:\[\d+\])?: (?:\*\*\* \[|Leaving)|^Execution halted|^\d+ errors?$/,
);

/** dbt puts the message on the next line. */
const dbtHeading = /^(?:(?:Runtime|Database|Compilation|Parsing|Dependency) Error|Failure(?= in ))(?: in .*)?$/;

const namesError = anyOf(
  /^(?:Uncaught |Exception in thread ".*?" |[Cc]aused by:? )?[\w.$]*(?:Error|Exception|Rejection|Interrupt)(?: \[\w+\])?(?::|$)/,
  /^Exception in thread "|^Caused by: \S|^panic: |^thread '.*' (?:\(\d+\) )?panicked at /,
  /(?:^|: )(?:fatal error|[Ee]rror|[Ff]atal)(?:\[\w+\])?: |^Error in |^(?:\S+ ){0,4}\[?(?:ERROR|FATAL|CRITICAL)\b/,
  /: (?:[Nn]o such file or directory|[Pp]ermission denied|(?:command )?not found|unbound variable|parameter not set)$/,
  dbtHeading,
);
const soundsWrong =
  /\b(?:error|fail(?:ed|ure)?|cannot|can't|could not|unable|no such|not found|denied|refused|invalid|missing)\b/i;
const warns = /\bwarn(?:ing)?\b|\wWarning: /i;

/** As a terminal would show them. */
/** Half a path would name a file that is not there. */
function shortenAtWord(text: string): string {
  return text.length <= causeCharacters ? text : shorten(text, causeCharacters).replace(/ \S{0,200}…$/, "…");
}

function linesOf(log: string): string[] {
  return log.split(/\r*\n/).map((line) => {
    const drawn = line.trimEnd().split("\r").at(-1) ?? "";
    return shorten(drawn, lineCharacters).replace(terminalCodes, "").replace(margin, "");
  });
}

/** The places of the lines that say something, last first. */
function messagesIn(lines: readonly string[]): number[] {
  // A line of source has a marker under it, and a frame of Go its file.
  const isQuoted = (at: number): boolean => /^\s*[\^~]+$|^\t.*\.(?:go|s):\d+/.test(lines[at + 1] ?? "");
  return lines.flatMap((line, at) => (saysNothing.test(line) || isQuoted(at) ? [] : at)).reverse();
}

/** Python's exceptions may have any name, and come after the frames. */
function endsTraceback(lines: readonly string[], at: number): boolean {
  let above = at - 1;
  while (lines[above]?.startsWith("  ")) above--;
  return above < at - 1 && (lines[above]?.startsWith("Traceback (most") ?? false);
}

/** With the line that completes it, and the error that it wraps. */
function messageAt(lines: readonly string[], at: number): string {
  const line = lines[at]?.trim() ?? "";
  const rest = lines.slice(at + 1).filter((each) => !saysNothing.test(each));
  if (dbtHeading.test(line) && rest[0]) return `${line}: ${rest[0].trim()}`;
  if (line.endsWith(":") && rest[0]) return `${line} ${rest[0].trim()}`;
  const inner =
    rest[0] === "Caused by:"
      ? rest.findLast((each, index) => index === 1 || /^ {4}\d+: /.test(each))
      : rest.findLast((each) => /^\s+\[cause\]: /.test(each));
  return inner ? `${line}: ${inner.replace(/^\s*(?:\[cause\]: |\d+: )?/, "")}` : line;
}

/** What may be a log's cause, from the surest to the least sure. */
function candidatesIn(log: string): Record<"error" | "complaint" | "last", string | undefined> {
  const lines = linesOf(log);
  const messages = messagesIn(lines);
  const isPlain = (at: number): boolean => !warns.test(lines[at] ?? "");
  const outer = messages.filter((at) => /^\S/.test(lines[at] ?? ""));
  const error = outer.slice(0, errorWithin).find((at) => namesError.test(lines[at] ?? "") || endsTraceback(lines, at));
  const complaint = outer.slice(0, wordsWithin).find((at) => soundsWrong.test(lines[at] ?? "") && isPlain(at));
  const last = outer.slice(0, wordsWithin).find(isPlain) ?? messages[0];
  const text = (at: number | undefined): string | undefined =>
    at === undefined ? undefined : shortenAtWord(messageAt(lines, at));
  return { error: text(error), complaint: text(complaint), last: text(last) };
}

/** From the ends of what a program wrote. Some tools, such as dbt, report on stdout. */
export function causeIn(stderr: string, stdout = ""): string | undefined {
  const [err, out] = [candidatesIn(stderr), candidatesIn(stdout)];
  return err.error ?? err.complaint ?? out.error ?? err.last ?? out.complaint ?? out.last;
}

/** The first line of a program's error, behind which the end of its log is quoted. */
export const programEnding = /(?:^|: )(?:exit status \d+|killed by SIG\w+|timed out after \w[\w .]*):/;

/** An error on one line. */
export function gistOf(error: string, characters = causeCharacters + 200): string {
  const [first = "", ...rest] = error.split("\n").filter((line) => !/^\s*$|^This is not a transient error/.test(line));
  const hasCause = programEnding.test(first) && !first.endsWith(":");
  const cause = hasCause ? undefined : causeIn(rest.join("\n"));
  return shorten(cause ? `${first} ${cause}` : first, characters);
}
