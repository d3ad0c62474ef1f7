// Formats a TypeScript graph's errors for its author, without the stack frames of freshet or Node.
import { createRequire } from "node:module";
import { dirname, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect, types } from "node:util";
import { errorCode } from "../../util/errors.js";

/** The stack frames kept in a stored error. The log has all of them. */
const framesInRecord = 4;
const causesMax = 4;

/** freshet's folder. It is resolved lazily, since a program may bundle the library only to define graphs. */
let ownFolder: string | undefined;

function isFreshetFrame(frame: string): boolean {
  ownFolder ??= `${dirname(createRequire(import.meta.url).resolve("#launcher"))}${sep}`;
  return frame.includes(ownFolder) || frame.includes(pathToFileURL(ownFolder).href);
}

const isFrame = (line: string): boolean => /^\s+at /.test(line);
const isScriptFrame = (frame: string): boolean =>
  !isFreshetFrame(frame) && /:\d+:\d+\)?$/.test(frame) && !/[( ](node:|\S*\/own:)/.test(frame);

const isError = (value: unknown): value is Error => value instanceof Error || types.isNativeError(value);

export function headline(thrown: unknown): string {
  if (!isError(thrown))
    return typeof thrown === "string" ? thrown : `it threw ${inspect(thrown, { breakLength: Infinity, depth: 0 })}`;
  // Node throws an AggregateError with no message when every address of a host refuses.
  const message = thrown.message || (thrown instanceof AggregateError ? headline(thrown.errors[0]) : "");
  return [thrown.name, message].filter(Boolean).join(": ");
}

export function framesOf(thrown: unknown): string[] {
  const frames = isError(thrown) ? String(thrown.stack).split("\n").filter(isFrame).filter(isScriptFrame) : [];
  return frames.map((frame) =>
    frame.replace(/at (async )?(?:\w+\.)?<anonymous> \((.*)\)/, "at $1$2").replace("at null.", "at "),
  );
}

function causesOf(thrown: unknown): unknown[] {
  const causes: unknown[] = [];
  for (let at = thrown; isError(at) && at.cause !== undefined && causes.length < causesMax; at = at.cause)
    causes.push(at.cause);
  return causes;
}

/** Formats an error with its primitive fields. Objects are left out, since they may contain credentials. */
function detailOf(thrown: unknown): string {
  if (!isError(thrown)) return headline(thrown);
  const fields = Object.entries(thrown).filter(
    ([key, value]) => Object(value) !== value && value !== undefined && !["name", "message", "stack"].includes(key),
  );
  const fieldsLine = fields.length === 0 ? [] : `    ${inspect(Object.fromEntries(fields), { breakLength: Infinity })}`;
  return [headline(thrown), ...framesOf(thrown), fieldsLine].flat().join("\n");
}

/** Formats an error for the task's result. */
export function errorSummary(thrown: unknown): string {
  const frames = framesOf(thrown);
  const isProjectFrame = (frame: string): boolean => !frame.includes(`${sep}node_modules${sep}`);
  const shown = (frames.some(isProjectFrame) ? frames.filter(isProjectFrame) : frames).slice(0, framesInRecord);
  const here = process.cwd() + sep;
  const lines = [
    headline(thrown),
    ...shown.map((frame) => frame.replace(pathToFileURL(here).href, "").replace(here, "")),
  ];
  lines.push(...causesOf(thrown).map((cause) => `caused by ${headline(cause)}`));
  if (errorCode(thrown) === "ERR_MODULE_NOT_FOUND" && /bundle\.mjs/.test(headline(thrown))) {
    lines.push("It is not in the bundle: install the package, or import a file as new URL(path, import.meta.url).");
  }
  if (thrown instanceof TypeError && /read only property|not extensible|Cannot delete property/.test(thrown.message)) {
    lines.push("Inputs are frozen, since tasks share them: change a copy from toSorted or structuredClone.");
  }
  return lines.join("\n");
}

/** Formats an error and its causes for the task's log. */
export const errorDetails = (thrown: unknown): string =>
  `${[thrown, ...causesOf(thrown)].map(detailOf).join("\ncaused by ")}\n`;

export const isPermanent = (thrown: unknown): boolean => isError(thrown) && Symbol.for("freshet.permanent") in thrown;

/** Returns the text of a `RetryLater`'s option `after`, or undefined for any other error. */
export function retryLaterText(thrown: unknown): string | undefined {
  if (!isError(thrown) || !(Symbol.for("freshet.later") in thrown)) return undefined;
  const { after } = thrown as { after?: unknown };
  if (types.isDate(after) && !Number.isNaN(after.getTime())) return after.toISOString();
  return typeof after === "string" ? after : after === undefined || after === null ? "" : inspect(after, { depth: 0 });
}
