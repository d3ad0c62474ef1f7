// Every command's name, arguments and help. A command's code is loaded only when it runs.
import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { limits } from "../model/limits.js";
import { partition, poolSlots, repeated, slots, storeOption, wholeNumber } from "./arguments.js";
import type { Exit } from "./session.js";
import { addStateCommands } from "./state/program.js";

const { version } = createRequire(import.meta.url)("#package") as { version: string };

const graphHelp = "the graph's name";
const partitionHelp = "2026-09-15, 2026-09-15T02, 2026-W38, 2026-09, latest, none, or another key";
const takeAssetsHelp = "move assets from the graph that owns them";
const waitHelp = "accepted for swale's sake: a request is always applied at once";

export function buildProgram(finish: (exit: Exit) => void): Command {
  const program = new Command("freshet")
    .description("Declare the data that you want. freshet makes it in order, records it, and resumes after any crash.")
    .version(`freshet ${version}`)
    .exitOverride()
    .showHelpAfterError("(add --help for usage and an example)")
    .addHelpText("after", "\nExample:\n  freshet init sales && cd sales && freshet run graph.toml");

  const command = (name: string, description: string, ...examples: string[]): Command =>
    program
      .command(name)
      .description(description)
      .option("--json", "print JSON lines")
      .addHelpText("after", `\nExample:\n${examples.map((example) => `  freshet ${name} ${example}`).join("\n")}`);
  const storeCommand = (...given: Parameters<typeof command>): Command => command(...given).addOption(storeOption());
  const runCommand = (...given: Parameters<typeof command>): Command =>
    storeCommand(...given)
      .argument("<graph>", graphHelp)
      .argument("<partition>", partitionHelp, partition);

  command("init", "Write a small working project", "sales", "sales --ts")
    .argument("[dir]", "where to write it", ".")
    .option("--ts", "in TypeScript, and not TOML")
    .action(async (dir, options) => finish((await import("./commands/init.js")).initCommand(dir, options)));

  command("validate", "Check graph files, and show every fault", "graph.toml")
    .argument("<file...>", "graph files: TOML, TypeScript or JavaScript")
    .option("--graph <name>", "only this graph of a file that has several")
    .action(async (files, options) =>
      finish(await (await import("./commands/validate.js")).validateCommand(files, options)),
    );

  storeCommand(
    "run",
    "Run a graph in the foreground, or resume its run",
    "graph.toml --partition 2026-09-15",
    "graph.toml --from 2026-09-01 --to 2026-09-15 --concurrency 8",
    "graph.toml --partition 2026-09-15 --retry-failed",
  )
    .argument("<file>", "a graph file: TOML, TypeScript or JavaScript")
    .option("--graph <name>", "the graph to run, of a file that has several")
    .addOption(
      new Option("--partition <partition>", `${partitionHelp} (default: the latest that has ended)`)
        .argParser(partition)
        .conflicts(["from", "to"]),
    )
    .option("--from <partition>", "the first partition of a range", partition)
    .option("--to <partition>", "the last partition of a range", partition)
    .option("--concurrency <n>", "tasks at a time in each pool", slots, limits.defaultSlots)
    .option("--pool <name=n>", "tasks at a time in one pool; may be repeated", poolSlots)
    .option("--only <node>", "make this node and what it needs; may be repeated", repeated)
    .option("--retry-failed", "move the run to this file, and make what failed or was cancelled again")
    .option("--rerun <node>", "move the run to this file, and make this node and its dependents again", repeated)
    .option("--all", "move the run to this file, and make every node again")
    .option("--take-assets", takeAssetsHelp)
    .action(async (file, options) => finish(await (await import("./run/command.js")).runCommand(file, options)));

  storeCommand("status", "Show the graphs, one graph's runs, or one run's nodes", "sales 2026-09-15")
    .argument("[graph]", graphHelp)
    .argument("[partition]", partitionHelp, partition)
    .option("--from <partition>", "list runs at or after this partition", partition)
    .option("--limit <n>", "list the last so many runs", wholeNumber(1), 20)
    .action(async (graph, key, options) =>
      finish(await (await import("./commands/status.js")).statusCommand(graph, key, options)),
    );

  runCommand("logs", "Print a node's log", "sales latest orders --follow")
    .argument("<node>", "the node's name")
    .option("-f, --follow", "keep printing until the node has ended")
    .option("--attempt <n>", "an attempt, from 1 (default: the latest)", wholeNumber(1))
    .option("--rerun <n>", "a rerun, from 0 (default: the latest)", wholeNumber(0))
    .option("--member <n>", "a member of a mapped node, from 0 (default: all)", wholeNumber(0))
    .action(async (graph, key, node, options) =>
      finish(await (await import("./commands/logs.js")).logsCommand(graph, key, node, options)),
    );

  runCommand("output", "Print a node's whole output, as JSON", "sales latest totals")
    .argument("<node>", "the node's name")
    .option("--rerun <n>", "a rerun, from 0 (default: the latest)", wholeNumber(0))
    .action(async (graph, key, node, options) =>
      finish(await (await import("./commands/history.js")).outputCommand(graph, key, node, options)),
    );

  runCommand("history", "List every outcome of a run, earlier reruns too", "sales 2026-09-15 report")
    .argument("[node]", "the node's name")
    .action(async (graph, key, node, options) =>
      finish(await (await import("./commands/history.js")).historyCommand(graph, key, node, options)),
    );

  runCommand("rerun", "Have a node made again, from the run's own definition", "sales 2026-09-15 totals")
    .argument("<node>", "the node's name")
    .option("--wait", waitHelp)
    .action(async (graph, key, node, options) =>
      finish(await (await import("./commands/requests.js")).rerunCommand(graph, key, node, options)),
    );

  runCommand("cancel", "Cancel an active run, and stop its tasks", "sales 2026-09-15")
    .option("--wait", waitHelp)
    .action(async (graph, key, options) =>
      finish(await (await import("./commands/requests.js")).cancelCommand(graph, key, options)),
    );

  storeCommand("publish", "Store a definition as its graph's current one, and own its assets", "graph.toml")
    .argument("<file...>", "graph files: TOML, TypeScript or JavaScript")
    .option("--graph <name>", "only this graph of a file that has several")
    .option("--take-assets", takeAssetsHelp)
    .option("--force", "change the partition or time zone of a graph that has runs")
    .action(async (files, options) =>
      finish(await (await import("./commands/publish.js")).publishCommand(files, options)),
    );

  storeCommand("records", "Print the stored records as JSON lines, sorted by key", "swale/assets/totals/ --watch")
    .argument("[prefix]", "the start of their keys", "")
    .option("--watch", "then print each change")
    .action(async (prefix, options) =>
      finish(await (await import("./commands/records.js")).recordsCommand(prefix, options)),
    );

  addStateCommands(program, finish);

  return program;
}
