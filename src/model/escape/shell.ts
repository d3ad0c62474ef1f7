// A value never becomes part of a command's text where it can be avoided. It is assigned to a variable in
// front of the command, and the hole gets a reference to that. A shell does not parse what it expands, so
// quoting that the lexer misreads cannot make a value run. Arithmetic is the exception, and takes integers only.
import { present, TaskError } from "../errors.js";
import { type Piece, requirePlain, unresolved, type Value } from "../scope.js";
import { shellWord } from "../text.js";
import { hole, type Landing, landingsIn } from "./shell-lexer.js";

const wayOut = 'pass it through "env" and write "$NAME" there, or trust it with "| raw"';

const places = { backquotes: "backquotes", "here-document": "a here-document", expansion: "a shell expansion" };

/** What to write for a value that has to stand in the command's own text. */
function pasted(value: Value, { quoting, after }: Landing, before: string): string {
  const { reference, text } = value;
  if (after) throw unresolved(reference, `the ${after} before it would act on its value; ${wayOut}`);
  if (quoting === "arithmetic") {
    if (!/^-?\d+$/.test(text)) throw unresolved(reference, "in arithmetic, such as $(( )), a value must be an integer");
    // A leading zero would make it octal, unless the value goes on from other digits.
    if (/\w$/.test(before)) return text;
    // In bash, `x--1` starts with a decrement.
    const sign = before.endsWith("-") ? "+$1" : "$1";
    return text.replace(/^(-?)0*(?=\d)/, text.startsWith("-") ? sign : "");
  }
  if (quoting === "delimiter") throw unresolved(reference, "a value cannot name the end of a here-document");
  return requirePlain(value, places[quoting as keyof typeof places], wayOut);
}

function variableReference(name: string, { quoting, after }: Landing): string | undefined {
  // A backslash before the hole is already written. In quotes it is doubled; outside it becomes a continued line.
  const expansion = `\${${name}}`;
  if (quoting === "single") return `'"${expansion}"'`;
  if (quoting === "double") return `${after === "\\" ? "\\" : ""}${expansion}`;
  if (quoting === "word") return `${after === "\\" ? "\n" : ""}"${expansion}"`;
  return quoting === "comment" ? "" : undefined;
}

/** @throws TaskError if a value cannot be kept as text where it lands. */
export function renderCommand(pieces: readonly Piece[]): string {
  if (pieces.some((piece) => (typeof piece === "string" ? piece : piece.text).includes(hole))) {
    throw new TaskError("the command would hold a NUL character, which no program can be given");
  }
  const values = pieces.filter((piece) => typeof piece !== "string");
  const skeleton = pieces.map((piece) => (typeof piece === "string" ? piece : hole)).join("");
  if (values.length === 0) return skeleton;

  const [first = "", ...rest] = skeleton.split(hole);
  const variables = new Map<string, string>();
  const inHereDocuments: { value: Value; at: number; delimiter: string }[] = [];
  let command = first;
  for (const [position, landing] of landingsIn(skeleton).entries()) {
    const value = present(values[position], "a hole's value");
    const name = variables.get(value.text) ?? `freshet_value_${variables.size + 1}`;
    const reference = variableReference(name, landing);
    if (reference) variables.set(value.text, name);
    if (landing.after === "$") command = `${command.slice(0, -1)}\\$`;
    if (landing.delimiter !== undefined)
      inHereDocuments.push({ value, at: command.length, delimiter: landing.delimiter });
    command += (reference ?? pasted(value, landing, command.slice(-1))) + rest[position];
  }
  for (const { value, at, delimiter } of inHereDocuments) {
    const line = command.slice(command.lastIndexOf("\n", at - 1) + 1).split("\n", 1)[0];
    if (line?.trimStart() === delimiter) throw unresolved(value.reference, "its value would end the here-document");
  }
  return [...Array.from(variables, ([text, name]) => `${name}=${shellWord(text)}; `), command].join("");
}
