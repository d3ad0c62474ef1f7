// A definition's faults, each with its line and a mark under the place.
import { DefinitionError, type Fault } from "../definition/faults.js";
import { readDefinition } from "../definition/file.js";
import type { Definition } from "../definition/toml.js";
import { UserError } from "../model/errors.js";
import { plural } from "../model/text.js";
import { oneLine, terminal } from "./terminal.js";

/** How much of a very long line is shown on each side of the place. */
const margin = 100;

function excerpt({ text, column, length }: Fault): { line: string; mark: string } {
  const characters = [...text];
  const from = Math.max(0, column - 1 - margin);
  const before = (from > 0 ? "…" : "") + characters.slice(from, column - 1).join("");
  const rest = characters.slice(column - 1, column - 1 + margin).join("");
  // One stand-in for each control character, so that the mark stays under its place.
  const shown = (part: string): string => part.replaceAll("\t", " ").replace(/\p{Cc}/gu, "\ufffd");
  return {
    line: shown(before + rest) + (characters.length > column - 1 + margin ? "…" : ""),
    mark: " ".repeat([...before].length) + "^".repeat(Math.min(length, margin)),
  };
}

function printFault(fault: Fault): void {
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

export interface Loaded {
  readonly definition: Definition | undefined;
  /** Why the file could not be read at all. */
  readonly error?: string;
  readonly faults: readonly Fault[];
}

/** Reads a file, and prints all that is wrong with it. Warnings cost a second parse, so they are asked for. */
export async function loadReporting(file: string, { warnings }: { warnings: boolean }): Promise<Loaded> {
  try {
    const definition = await readDefinition(file);
    const faults = warnings ? await definition.warnings() : [];
    faults.forEach(printFault);
    return { definition, faults };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    if (!(error instanceof DefinitionError)) {
      terminal.error(error.message);
      return { definition: undefined, error: error.message, faults: [] };
    }
    error.faults.forEach(printFault);
    if (error.faults.length > 1) terminal.aside(`${oneLine(file)} has ${plural(error.faults.length, "fault")}`);
    return { definition: undefined, faults: error.faults };
  }
}
