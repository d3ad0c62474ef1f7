import { Option } from "commander";
import { graphHelp, type Kit, partitionHelp } from "../command.js";
import { keyOption, partition, tagOption, wholeNumber } from "../options.js";

export function addReports(kit: Kit): void {
  const { finish } = kit;
  kit
    .storeCommand("status", "Show the graphs, one graph's runs, or one run's nodes", "sales 2026-09-15")
    .argument("[graph]", graphHelp)
    .argument("[partition]", partitionHelp, partition)
    .option("--from <partition>", "list runs at or after this partition", partition)
    .addOption(keyOption())
    .addOption(tagOption("only the graphs or nodes with this tag"))
    .option("--owner <owner>", "only the graphs or nodes of this owner")
    .option("--limit <n>", "list the last so many runs", wholeNumber(1), 20)
    .action(async (graph, key, options) =>
      finish(await (await import("../commands/status.js")).statusCommand(graph, key, options)),
    );

  kit
    .runCommand(
      "why",
      "Say why a node failed, waits, has not run or is stale, and what mends it",
      "sales latest report",
    )
    .argument("<node>", "the node's name")
    .action(async (graph, key, node, options) =>
      finish(await (await import("../commands/why.js")).whyCommand(graph, key, node, options)),
    );

  kit
    .storeCommand(
      "assets",
      "Show each asset's newest partition, freshness and checks, or one asset's lineage",
      "",
      "orders",
      "--mermaid",
    )
    .argument("[asset]", "the asset's name")
    .addOption(tagOption("only the assets with this tag"))
    .option("--owner <owner>", "only the assets of this owner")
    .addOption(new Option("--mermaid", "draw the lineage, as a Mermaid flowchart").conflicts("json"))
    .action(async (asset, options) =>
      finish(await (await import("../commands/assets.js")).assetsCommand(asset, options)),
    );

  kit
    .runCommand("logs", "Print a node's log", "sales latest orders --follow")
    .argument("<node>", "the node's name")
    .option("-f, --follow", "keep printing until the node has ended")
    .option("--attempt <n>", "an attempt, from 1 (default: the latest)", wholeNumber(1))
    .option("--rerun <n>", "a rerun, from 0 (default: the latest)", wholeNumber(0))
    .option("--member <n>", "a member of a mapped node, from 0 (default: all)", wholeNumber(0))
    .action(async (graph, key, node, options) =>
      finish(await (await import("../commands/logs.js")).logsCommand(graph, key, node, options)),
    );

  kit
    .runCommand("output", "Print a node's whole output, as JSON", "sales latest totals")
    .argument("<node>", "the node's name")
    .option("--rerun <n>", "a rerun, from 0 (default: the latest)", wholeNumber(0))
    .action(async (graph, key, node, options) =>
      finish(await (await import("../commands/history.js")).outputCommand(graph, key, node, options)),
    );

  kit
    .runCommand("history", "List every outcome of a run, earlier reruns too", "sales 2026-09-15 report")
    .argument("[node]", "the node's name")
    .action(async (graph, key, node, options) =>
      finish(await (await import("../commands/history.js")).historyCommand(graph, key, node, options)),
    );
}
