// Puts template values into a shell command. Where possible, a value is assigned to a shell variable and the command
// refers to that. A shell does not parse what it expands, so even quoting that the lexer misreads cannot make a value
// run. Arithmetic is the exception, and takes integers only. The values are passed in the environment, because every
// user of a machine can read a process's arguments.

import { present, TaskError } from "../../../util/errors.js";
import type { Pairs } from "../../graph/table.js";
import { isFromEnv, referenceError, requirePlain, type TemplatePiece, type TemplateValue } from "../scope.js";
import { type HoleContext, hole, holeContexts } from "./shell-lexer.js";

const wayOut = 'pass it through "env" and write "$NAME" there, or trust it with "| raw"';

const quotingNames = { backquotes: "backquotes", "here-document": "a here-document", expansion: "a shell expansion" };

/** Escapes a value that has to go into the command's own text. */
function inlineValue(value: TemplateValue, { quoting, after, expands }: HoleContext, before: string): string {
  const { reference, text } = value;
  if (after) throw referenceError(reference, `the ${after} before it would act on its value; ${wayOut}`);
  if (quoting === "arithmetic") {
    if (!/^-?\d+$/.test(text))
      throw referenceError(reference, "in arithmetic, such as $(( )), a value must be an integer");
    // A leading zero would make the value octal, unless it follows other digits.
    if (/\w$/.test(before)) return text;
    // In bash, `x--1` starts with a decrement.
    const sign = before.endsWith("-") ? "+$1" : "$1";
    return text.replace(/^(-?)0*(?=\d)/, text.startsWith("-") ? sign : "");
  }
  if (quoting === "delimiter") throw referenceError(reference, "a value cannot name the end of a here-document");
  // Other values come from data, which the document's reader could mistake for its own syntax.
  if (expands !== undefined && isFromEnv(value)) return expands ? text.replace(/[$`\\]/g, "\\$&") : text;
  return requirePlain(value, quotingNames[quoting as keyof typeof quotingNames], wayOut);
}

function variableReference(name: string, { quoting, after }: HoleContext): string | undefined {
  // A backslash before the hole is already written. In quotes it is doubled; outside it becomes a continued line.
  const expansion = `\${${name}}`;
  if (quoting === "single") return `'"${expansion}"'`;
  if (quoting === "double") return `${after === "\\" ? "\\" : ""}${expansion}`;
  if (quoting === "word") return `${after === "\\" ? "\n" : ""}"${expansion}"`;
  return quoting === "comment" ? "" : undefined;
}

interface ShellCommand {
  readonly text: string;
  /** The environment variables that carry the values. */
  readonly values: Pairs<string>;
  /** True if the value of an environment variable had to be written into the text. */
  readonly holdsEnv: boolean;
}

/** Prefixes the assignments. Each variable is then unset, so that the command's programs do not inherit it. */
function withValues(command: string, variables: ReadonlyMap<string, string>, holdsEnv: boolean): ShellCommand {
  const values = Array.from(variables, ([text, name]) => [name.toUpperCase(), text] as const);
  const assignments = values.map(([name]) => `${name.toLowerCase()}=$${name}; unset ${name}; `);
  return { text: [...assignments, command].join(""), values, holdsEnv };
}

/** Renders a shell command. @throws TaskError if a value cannot be escaped in its position. */
export function renderCommand(pieces: readonly TemplatePiece[]): ShellCommand {
  if (pieces.some((piece) => (typeof piece === "string" ? piece : piece.text).includes(hole))) {
    throw new TaskError("the command would hold a NUL character, which no program can be given");
  }
  const values = pieces.filter((piece) => typeof piece !== "string");
  const skeleton = pieces.map((piece) => (typeof piece === "string" ? piece : hole)).join("");
  if (values.length === 0) return { text: skeleton, values: [], holdsEnv: false };

  const [first = "", ...rest] = skeleton.split(hole);
  const variables = new Map<string, string>();
  const inHereDocuments: { value: TemplateValue; at: number; delimiter: string }[] = [];
  let [command, holdsEnv] = [first, false];
  for (const [position, context] of holeContexts(skeleton).entries()) {
    const value = present(values[position], "a hole's value");
    const name = variables.get(value.text) ?? `freshet_value_${variables.size + 1}`;
    const reference = variableReference(name, context);
    if (reference) variables.set(value.text, name);
    holdsEnv ||= reference === undefined && isFromEnv(value);
    if (context.after === "$") command = `${command.slice(0, -1)}\\$`;
    if (context.delimiter !== undefined)
      inHereDocuments.push({ value, at: command.length, delimiter: context.delimiter });
    command += (reference ?? inlineValue(value, context, command.slice(-1))) + rest[position];
  }
  for (const { value, at, delimiter } of inHereDocuments) {
    const lines = command.slice(command.lastIndexOf("\n", at - 1) + 1).split("\n", value.text.split("\n").length);
    if (lines.some((line) => line.trimStart() === delimiter))
      throw referenceError(value.reference, "its value would end the here-document");
  }
  return withValues(command, variables, holdsEnv);
}
