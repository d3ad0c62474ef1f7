// Prints a definition's diagnostics, each with its source line and a marker under the position.

import type { Fault } from "../definition/faults.js";
import { oneLine, terminal } from "./terminal.js";

/** The number of characters of a long line that are shown on each side of the position. */
const margin = 100;

function excerpt({ text, text_column = 1, length, ...fault }: Fault): { line: string; mark: string } {
  const [characters, column] = [[...text], fault.column - text_column + 1];
  const from = Math.max(0, column - 1 - margin);
  const before = (from > 0 ? "…" : "") + characters.slice(from, column - 1).join("");
  const rest = characters.slice(column - 1, column - 1 + margin).join("");
  // Replace each control character with exactly one character, so that the marker stays aligned.
  const shown = (part: string): string => part.replaceAll("\t", " ").replace(/\p{Cc}/gu, "\ufffd");
  return {
    line: shown(before + rest) + (characters.length > column - 1 + margin ? "…" : ""),
    mark: " ".repeat([...before].length) + "^".repeat(Math.min(length, margin)),
  };
}

export function printFault(fault: Fault): void {
  const paint = terminal.paintNote;
  const colour = fault.severity === "error" ? "red" : "yellow";
  const place = `${oneLine(fault.file)}:${fault.line}:${fault.column}:`;
  const { line, mark } = excerpt(fault);
  const gutter = (label: string): string => paint("dim", `${label.padStart(String(fault.line).length + 2)} |`);
  const hint = fault.hint ? ` ${paint("cyan", oneLine(fault.hint))}` : "";
  terminal.aside(
    `${paint(colour, `${fault.severity}:`)} ${paint("bold", place)} ${oneLine(fault.message)}\n` +
      `${gutter(String(fault.line))} ${line}\n${gutter("")} ${paint(colour, mark)}${hint}`,
  );
}
