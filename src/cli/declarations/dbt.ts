import { InvalidArgumentError, Option } from "commander";
import { partitionKinds } from "../../core/partitions/partition.js";
import type { Kit } from "../command.js";
import { varOption } from "../options.js";

const pairs =
  (form: string) =>
  (text: string, earlier?: Map<string, string>): Map<string, string> => {
    const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
    if (name === undefined || value === undefined) throw new InvalidArgumentError(`Write ${form}.`);
    return (earlier ?? new Map()).set(name, value);
  };

/** Parses a comma-separated list of URL-encoded ids. */
function ids(text: string): string[] {
  try {
    return text.split(",").filter(Boolean).map(decodeURIComponent);
  } catch {
    throw new InvalidArgumentError("Write % as %25.");
  }
}

export function addDbt(kit: Kit): void {
  const { finish } = kit;
  const selection = (flag: string, help: string): Option =>
    new Option(`--${flag} <selector>`, `${help}, in dbt's syntax; may be repeated`)
      .argParser((text, earlier?: string) => (earlier ? `${earlier} ${text}` : text))
      .conflicts("manifest");

  kit
    .group("import", "Print a graph for another tool's project")
    .command(
      "dbt",
      "Print a graph for a dbt project",
      "warehouse > shop.toml",
      "warehouse --one-node --select tag:nightly",
    )
    .argument("<dir>", "the folder that holds dbt_project.yml")
    .option("--one-node", "one node that runs one dbt build, and not one for each model and test")
    .addOption(selection("select", "only these"))
    .addOption(selection("exclude", "not these"))
    .option("--target <name>", "a target of the project's profile")
    .option("--name <name>", "the graph's name (default: the project's)")
    .addOption(
      new Option("--partition <kind>", "the graph's kind of partition").choices(partitionKinds).default("daily"),
    )
    .option("--prefix <text>", "goes before the name of each node and asset")
    .option(
      "--source <source.table=asset>",
      "another graph's asset that loads a source; may be repeated",
      pairs("SOURCE.TABLE=ASSET"),
    )
    .addOption(varOption("a variable of the graph, with its default, which dbt gets too"))
    .option(
      "--ignore-env <name>",
      "an environment variable whose value does not count; may be repeated",
      (name, earlier: string[] = []) => [...earlier, name],
    )
    .option("--manifest <file>", "take this manifest as it is, without asking dbt")
    .action(async (dir, options) => finish(await (await import("../commands/dbt.js")).importCommand(dir, options)));

  kit
    .command("dbt", "Call dbt here, as an imported graph's tasks do", "--one-writer -- build --select orders")
    .argument("<argument...>", "dbt's own, after --")
    .option("--one-writer", "wait until no other such call runs in this project")
    .option(
      "--expect <name=id>",
      "fail unless dbt runs this node, and output its result; may be repeated",
      pairs("NAME=ID"),
    )
    .option("--by-name", "output an object of the expected results")
    .option("--fail-on-warn", "exit with 1 if a test warns, and with 2 for any other failure")
    .option("--parents <ids>", "fail if the expected node needs others than these and their ancestors", ids)
    .option("--absent <ids>", "fail if one of these is enabled", ids)
    .option("--optional <ids>", "succeed though one of these expected nodes is disabled", ids)
    .option("--within <selector>", "of what --select names, run only what matches this too")
    .option("--batches <start/end>", "the times that microbatch models make, in UTC")
    .action(async (args, options) => finish(await (await import("../commands/dbt.js")).callCommand(args, options)));
}
