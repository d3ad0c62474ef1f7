// What a script threw, as its author should see it: their own files and lines, and nothing of freshet's or Node's.
import { createRequire } from "node:module";
import { dirname, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect, types } from "node:util";

/** An error in a record has the first few frames. Its log has them all. */
const framesInRecord = 4;
const causesMax = 4;

const ownFolder = `${dirname(createRequire(import.meta.url).resolve("#launcher"))}${sep}`;
const ownUrl = pathToFileURL(ownFolder).href;

const isFrame = (line: string): boolean => /^\s+at /.test(line);
const isForeign = (frame: string): boolean =>
  !frame.includes(ownFolder) &&
  !frame.includes(ownUrl) &&
  /:\d+:\d+\)?( \{|,)?$/.test(frame) &&
  !/[( ](node:|\S*\/own:)/.test(frame);

export function withoutOwnFrames(stack: string): string {
  return stack
    .split("\n")
    .flatMap((line) => {
      if (!isFrame(line)) return line;
      if (isForeign(line))
        return line.replace(/at (async )?(?:\w+\.)?<anonymous> \((.*)\)/, "at $1$2").replace("at null.", "at ");
      return line.endsWith(" {") ? "    {" : [];
    })
    .join("\n");
}

const isError = (value: unknown): value is Error => value instanceof Error || types.isNativeError(value);

export function headline(thrown: unknown): string {
  if (!isError(thrown))
    return typeof thrown === "string" ? thrown : `it threw ${inspect(thrown, { breakLength: Infinity })}`;
  // Node gives an AggregateError with no message when every address of a host refuses.
  const message = thrown.message || (thrown instanceof AggregateError ? headline(thrown.errors[0]) : "");
  return [thrown.name, message].filter(Boolean).join(": ");
}

export function framesOf(thrown: unknown): string[] {
  return isError(thrown) ? withoutOwnFrames(String(thrown.stack)).split("\n").filter(isFrame) : [];
}

/** For a task's record. */
export function summaryOf(thrown: unknown): string {
  const frames = framesOf(thrown);
  const isTheirs = (frame: string): boolean => !frame.includes(`${sep}node_modules${sep}`);
  const shown = (frames.some(isTheirs) ? frames.filter(isTheirs) : frames).slice(0, framesInRecord);
  const lines = [headline(thrown), ...shown.map((frame) => frame.replace(process.cwd() + sep, ""))];
  let { cause } = isError(thrown) ? thrown : { cause: undefined };
  for (let depth = 0; cause !== undefined && depth < causesMax; depth++) {
    lines.push(`caused by ${headline(cause)}`);
    cause = isError(cause) ? cause.cause : undefined;
  }
  if (thrown instanceof TypeError && /read only property|not extensible|Cannot delete property/.test(thrown.message)) {
    lines.push("Inputs are frozen, since tasks share them: change a copy, as toSorted or structuredClone gives.");
  }
  return lines.join("\n");
}

/** For its log. */
export const wholeOf = (thrown: unknown): string =>
  `${withoutOwnFrames(typeof thrown === "string" ? thrown : inspect(thrown))}\n`;

export const isPermanent = (thrown: unknown): boolean => isError(thrown) && Symbol.for("freshet.permanent") in thrown;
