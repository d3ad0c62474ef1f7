import { writeFileSync } from "node:fs";
import { varsForParsing } from "../../dbt/import/command-line.js";
import { loadProject } from "../../dbt/import/load-project.js";
import type { DbtOptions } from "../../dbt/import/options.js";
import { type ImportSettings, importedDocument, tomlOf } from "../../dbt/import/toml.js";
import type { Guards } from "../../dbt/project/guards.js";
import { warnedStatus } from "../../dbt/task/results.js";
import { type DbtTaskResult, runDbtTask } from "../../dbt/task/task.js";
import { DefinitionError } from "../../definition/diagnostics.js";
import { parseDefinition } from "../../definition/toml/parse.js";
import { UsageError, UserError } from "../../util/errors.js";
import { clauses } from "../../util/text.js";
import { terminal } from "../output/terminal.js";
import type { ExitCode } from "../store.js";

type Pairs = ReadonlyMap<string, string>;

interface ImportFlags extends Omit<DbtOptions, "project" | "sources">, Omit<ImportSettings, "vars"> {
  readonly source?: Pairs;
  readonly var?: Pairs;
  readonly json?: boolean;
}

/** Parses a variable's default, which also sets its type. Text that would change as a number, like 007, stays text. */
function parseDefault(text: string): string | number | boolean {
  if (text === "true" || text === "false") return text === "true";
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

export async function importCommand(dir: string, flags: ImportFlags): Promise<ExitCode> {
  const options = { ...flags, project: dir || ".", sources: Object.fromEntries(flags.source ?? []) };
  const vars = Object.fromEntries(Array.from(flags.var ?? [], ([name, text]) => [name, parseDefault(text)]));
  const parsing = varsForParsing(flags.partition, undefined, vars);
  const project = loadProject(options.project, options, options.manifest, parsing);
  if (project.warning) terminal.warn(project.warning);
  const document = importedDocument(project, options, { ...flags, vars });
  const toml = tomlOf(document);
  // Validate the result, since flags such as --name and --prefix can make it invalid.
  await parseDefinition("the graph", Buffer.from(toml)).catch((error) => {
    const [fault] = error instanceof DefinitionError ? error.faults : [];
    throw fault ? new UsageError(clauses(`the graph would have a fault: ${fault.message}`, fault.hint)) : error;
  });
  if (flags.json) terminal.json(document);
  else terminal.print(toml);
  return 0;
}

interface CallFlags extends Guards {
  readonly within?: string;
  readonly oneWriter?: boolean;
  readonly expect?: Pairs;
  readonly byName?: boolean;
  readonly failOnWarn?: boolean;
  readonly batches?: string;
}

export async function callCommand(args: readonly string[], flags: CallFlags): Promise<ExitCode> {
  const { oneWriter = false, expect = new Map(), byName = false, failOnWarn = false, batches } = flags;
  // With --fail-on-warn, the exit status distinguishes an error from a warning.
  const failed = failOnWarn ? 2 : 1;
  const result = await runDbtTask(
    { ...flags, args, oneWriter, expected: expect, byName, failsOnWarn: failOnWarn, batches },
    () => terminal.note("waiting for another dbt, since the warehouse has one writer"),
  ).catch((error): DbtTaskResult => {
    if (error instanceof UserError) return { error: error.message, kind: "error" };
    throw error;
  });
  if ("error" in result) {
    terminal.error(result.error);
    if (result.kind === "transient") return 75;
    return result.kind === "warning" ? warnedStatus : failed;
  }
  const file = process.env.FRESHET_OUTPUT;
  if (file) writeFileSync(file, JSON.stringify(result.output));
  else terminal.jsonText(JSON.stringify(result.output));
  return 0;
}
