// A definition's faults, each with its line and a mark under the place.

import type { Definition } from "../definition/definition.js";
import { DefinitionError, type Fault } from "../definition/faults.js";
import { UsageError, UserError } from "../model/errors.js";

import { fixedReads } from "../model/footprint.js";
import { plural, quote } from "../model/text.js";
import { graphsNamed, placesOf, Runtime, type RuntimeOptions } from "../runtime/runtime.js";
import type { StoreAddress } from "../store/location.js";
import { matchesNothing } from "../system/disk.js";
import { harmless, oneLine, terminal } from "./terminal.js";

/** How much of a very long line is shown on each side of the place. */
const margin = 100;

function excerpt({ text, text_column = 1, length, ...fault }: Fault): { line: string; mark: string } {
  const [characters, column] = [[...text], fault.column - text_column + 1];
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
  /** None if it has a fault. */
  readonly definitions: readonly Definition[];
  /** Why the file could not be read at all. */
  readonly error?: string;
  readonly faults: readonly Fault[];
  /** Warnings about the files beside it. */
  readonly doubts: readonly string[];
}

/** A path that is misspelt would leave its node fresh for ever. */
async function idleReads(file: string, { graph }: Definition): Promise<string[]> {
  const idle: string[] = [];
  const { dir } = placesOf(file);
  for (const [pattern, node] of graph.nodes.some(({ reads }) => reads.length > 0) ? fixedReads(graph, dir) : []) {
    if (await matchesNothing(dir, pattern))
      idle.push(`${file}: node ${quote(node.name)}: "reads" has ${quote(pattern)}, which matches no file in ${dir}`);
  }
  return idle;
}

interface LoadOptions {
  readonly graph?: string | undefined;
  /** They cost a second parse, so they are asked for. */
  readonly warnings: boolean;
}

export async function loadFile(runtime: Runtime, file: string, { graph, warnings }: LoadOptions): Promise<Loaded> {
  try {
    const definitions = graphsNamed(file, await runtime.load(file), graph);
    const [faults, doubts]: [Fault[], string[]] = [[], []];
    for (const definition of definitions) {
      faults.push(...(warnings ? await definition.warnings() : []));
      doubts.push(...(await idleReads(file, definition)));
    }
    return { definitions, faults, doubts };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError) throw error;
    if (error instanceof DefinitionError) return { definitions: [], faults: error.faults, doubts: [] };
    return { definitions: [], error: error.message, faults: [], doubts: [] };
  }
}

export function printFaults(file: string, { definitions, error, faults, doubts }: Loaded): void {
  if (error !== undefined) terminal.error(error);
  faults.forEach(printFault);
  for (const doubt of doubts) terminal.warn(doubt);
  if (definitions.length === 0 && faults.length > 1)
    terminal.aside(`${oneLine(file)} has ${plural(faults.length, "fault")}`);
}

/** Reads a file, and prints all that is wrong with it. */
export async function loadReporting(runtime: Runtime, file: string, options: LoadOptions): Promise<Loaded> {
  const loaded = await loadFile(runtime, file, options);
  printFaults(file, loaded);
  return loaded;
}

const showStray = (text: string): void => terminal.aside(harmless(text).replace(/\n$/, ""));

/** What a script prints outside its tasks goes to stderr. */
export async function withRuntime<T>(
  store: StoreAddress | undefined,
  use: (runtime: Runtime) => Promise<T>,
  { onStray = showStray, sharesCredentials }: Partial<Pick<RuntimeOptions, "onStray" | "sharesCredentials">> = {},
): Promise<T> {
  const { env } = process;
  const runtime = new Runtime({ env, store, onStray, sharesCredentials });
  try {
    return await use(runtime);
  } finally {
    await runtime.close();
  }
}
