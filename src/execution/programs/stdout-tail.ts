// Reports the stdout of a failed program. Stdout is normally the output, but may be the only sign of the cause.
import { findCauseLine } from "../../core/runs/error-summary.js";
import type { Attempt } from "../../core/runs/task.js";
import { logTail } from "../../util/text.js";
import type { OutputBuffer } from "../output.js";

const keptBytes = 64 * 1024;
/** How much is masked: more than is kept, because the cut may fall within a secret. */
const readBytes = 4 * keptBytes;

/** Returns the end of stdout for `logStdout`. Call it before parsing the output, which empties the buffer. */
export const stdoutTail = (stdout: OutputBuffer): Uint8Array[] => stdout.last(readBytes);

function maskedEnd(tail: Uint8Array[], { mask }: Attempt) {
  const read = Buffer.concat(tail);
  const masked = Buffer.from(mask(read.toString()));
  const unsafe = read.length < readBytes ? 0 : Buffer.byteLength(mask(read.toString("utf8", 0, keptBytes)));
  const from = Math.max(masked.length - keptBytes, unsafe);
  const text = masked.subarray(from).toString();
  return from === 0 ? { text, isWhole: true } : { text: text.replace(/^[^\n]{0,1000}\n/, ""), isWhole: false };
}

export function logStdout(tail: Uint8Array[], attempt: Attempt): void {
  const { text, isWhole } = maskedEnd(tail, attempt);
  if (text.trim() === "") return;
  const lineEnd = (before: string): string => (before === "" || before.endsWith("\n") ? "" : "\n");
  const title = isWhole ? "its stdout follows" : "the end of its stdout follows";
  attempt.log.write(`${lineEnd(attempt.log.recent())}[freshet: ${title}]\n${text}${lineEnd(text)}`);
}

/** Returns an error message: how a program ended and why on one line, then the end of what it wrote. */
export function withCause(problem: string, attempt: Attempt, stdout: OutputBuffer): string {
  const [logged, printed] = [attempt.log.recent(), maskedEnd(stdoutTail(stdout), attempt).text];
  const quoted = logTail(logged.trim() === "" ? printed : logged);
  const cause = findCauseLine(logged, printed) ?? quoted.slice(quoted.lastIndexOf("\n") + 1).trim();
  if (cause === "") return problem;
  return `${problem}: ${cause}${quoted === cause ? "" : `\n${quoted}`}`;
}
