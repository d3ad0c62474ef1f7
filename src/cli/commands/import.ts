import { Option } from "commander";
import { partitionKinds } from "../../core/partitions/partition.js";
import { varsForParsing } from "../../dbt/import/command-line.js";
import { loadProject } from "../../dbt/import/load-project.js";
import { importedDocument, tomlOf } from "../../dbt/import/toml.js";
import { DefinitionError } from "../../definition/diagnostics.js";
import { parseDefinition } from "../../definition/toml/parse.js";
import { UsageError } from "../../util/errors.js";
import { clauses } from "../../util/text.js";
import { defineCommand, jsonUsage } from "../command.js";
import { pairs, repeated, varOption } from "../options.js";
import { terminal } from "../output/terminal.js";

/** Parses a variable's default, which also sets its type. Text that would change as a number, like 007, stays text. */
function parseDefault(text: string): string | number | boolean {
  if (text === "true" || text === "false") return text === "true";
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

const selectors = (text: string, earlier?: string): string => (earlier ? `${earlier} ${text}` : text);

const dbt = defineCommand({
  summary: "Print a TOML graph for a dbt project",
  examples: ["warehouse > shop.toml", "warehouse --one-node --select tag:nightly"],
  usage: () =>
    jsonUsage()
      .argument("<dir>", "the folder that contains dbt_project.yml")
      .option("--one-node", "create one node that runs dbt build, instead of a node for each model and test")
      .option("--select <selector>", "import only what this dbt selector matches (repeatable)", selectors)
      .option("--exclude <selector>", "leave out what this dbt selector matches (repeatable)", selectors)
      .option("--target <name>", "the target in the project's dbt profile")
      .option("--name <name>", "the graph's name (default: the project's name)")
      .addOption(
        new Option("--partition <kind>", "how the graph is partitioned").choices(partitionKinds).default("daily"),
      )
      .option("--prefix <text>", "put this before the name of each node and asset")
      .option(
        "--source <source.table=asset>",
        "link a dbt source to the asset of another graph that loads it (repeatable)",
        pairs("SOURCE.TABLE=ASSET"),
      )
      .addOption(varOption("declare a graph variable with its default, and pass it to dbt"))
      .option(
        "--ignore-env <name>",
        "an environment variable whose changes do not make results stale (repeatable)",
        repeated,
      )
      .addOption(
        new Option("--manifest <file>", "read this manifest instead of calling dbt").conflicts(["select", "exclude"]),
      ),
  async run(dir, flags) {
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
      throw fault ? new UsageError(clauses(`the graph would be invalid: ${fault.message}`, fault.hint)) : error;
    });
    if (flags.json) terminal.json(document);
    else terminal.print(toml);
  },
});

export default { subcommands: { dbt } };
