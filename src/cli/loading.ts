// Loads graph files for a command, and reports what is wrong with them.
import type { Definition } from "../definition/definition.js";
import { DefinitionError, type Fault } from "../definition/faults.js";
import { ambiguityOf } from "../model/cron-ambiguity.js";
import { splitEntryPath } from "../model/entry-paths.js";
import { UsageError, UserError } from "../model/errors.js";
import { fixedReads } from "../model/footprint.js";
import { plural, quote } from "../model/text.js";
import { graphsNamed, placesOf, Runtime, type RuntimeOptions } from "../runtime/runtime.js";
import type { StoreAddress } from "../store/location.js";
import { matchesNothing } from "../system/disk.js";
import { printFault } from "./faults.js";
import { harmless, oneLine, terminal } from "./terminal.js";

export interface Loaded {
  /** The file's graphs. Empty if the file has an error. */
  readonly definitions: readonly Definition[];
  /** The reason why the file could not be read at all. */
  readonly error?: string;
  readonly faults: readonly Fault[];
  /** Warnings about `reads` patterns that match no file. */
  readonly doubts: readonly string[];
}

/** Returns a warning for each `reads` pattern that matches no file, since a misspelt path never makes a node stale. */
async function idleReads(file: string, { graph }: Definition): Promise<string[]> {
  const idle: string[] = [];
  const { dir } = placesOf(file);
  for (const [pattern, node] of graph.nodes.some(({ reads }) => reads.length > 0) ? fixedReads(graph, dir) : []) {
    if (await matchesNothing(dir, splitEntryPath(pattern)?.path ?? pattern))
      idle.push(`${file}: node ${quote(node.name)}: "reads" has ${quote(pattern)}, which matches no file in ${dir}`);
  }
  return idle;
}

interface LoadOptions {
  readonly graph?: string | undefined;
  /** Also collects warnings, which costs a second parse. */
  readonly warnings: boolean;
  /** Treats a schedule that cron and swale read differently as an error instead of a warning. */
  readonly refusesAmbiguity?: boolean | undefined;
}

function refusingAmbiguity(loaded: Loaded): Loaded {
  const problems = loaded.definitions.flatMap(
    ({ graph }) => (graph.schedule && ambiguityOf(graph.schedule)?.problem) ?? [],
  );
  if (problems.length === 0) return loaded;
  const faults = loaded.faults.filter(({ message }) => problems.some((problem) => message.endsWith(problem)));
  return { definitions: [], faults: faults.map((fault) => ({ ...fault, severity: "error" })), doubts: [] };
}

export async function loadFile(runtime: Runtime, file: string, options: LoadOptions): Promise<Loaded> {
  const { graph, warnings, refusesAmbiguity } = options;
  try {
    const definitions = graphsNamed(file, await runtime.load(file), graph);
    const [faults, doubts]: [Fault[], string[]] = [[], []];
    for (const definition of definitions) {
      faults.push(...(warnings ? await definition.warnings() : []));
      doubts.push(...(await idleReads(file, definition)));
    }
    const loaded = { definitions, faults, doubts };
    return refusesAmbiguity ? refusingAmbiguity(loaded) : loaded;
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

/** Loads a graph file, and prints its errors and warnings. */
export async function loadReporting(runtime: Runtime, file: string, options: LoadOptions): Promise<Loaded> {
  const loaded = await loadFile(runtime, file, options);
  printFaults(file, loaded);
  return loaded;
}

export const twinsError = (first: string, second: string, graph: string): UserError =>
  new UserError(`${first} and ${second} both define the graph ${graph}; rename one`);

const showStray = (text: string): void => terminal.aside(harmless(text).replace(/\n$/, ""));

/** Calls `use` with a runtime, and then closes it. Anything that a script prints outside its tasks goes to stderr. */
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
