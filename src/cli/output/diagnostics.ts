import type { Diagnostic } from "../../definition/diagnostics.js";
import { oneLine, terminal } from "./terminal.js";

/** How many characters of a long line are shown on each side of the position. */
const margin = 100;

function excerpt({ text, text_column = 1, length, ...diagnostic }: Diagnostic): { line: string; mark: string } {
  const [characters, column] = [[...text], diagnostic.column - text_column + 1];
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

/** Prints a diagnostic with its source line, and a marker under the position. */
export function printDiagnostic(diagnostic: Diagnostic): void {
  const paint = terminal.paintStderr;
  const colour = diagnostic.severity === "error" ? "red" : "yellow";
  const position = `${oneLine(diagnostic.file)}:${diagnostic.line}:${diagnostic.column}:`;
  const { line, mark } = excerpt(diagnostic);
  const gutter = (label: string): string => paint("dim", `${label.padStart(String(diagnostic.line).length + 2)} |`);
  const hint = diagnostic.hint ? ` ${paint("cyan", oneLine(diagnostic.hint))}` : "";
  terminal.printStderr(
    `${paint(colour, `${diagnostic.severity}:`)} ${paint("bold", position)} ${oneLine(diagnostic.message)}\n` +
      `${gutter(String(diagnostic.line))} ${line}\n${gutter("")} ${paint(colour, mark)}${hint}`,
  );
}
