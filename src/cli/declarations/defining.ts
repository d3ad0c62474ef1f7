import { Option } from "commander";
import { fileHelp, forceHelp, type Kit, takeAssetsHelp } from "../command.js";
import { varOption, wholeNumber } from "../options.js";

export function addDefining(kit: Kit): void {
  const { finish } = kit;
  kit
    .command("init", "Write a small working project", "sales", "sales --ts")
    .argument("[dir]", "where to write it", ".")
    .option("--ts", "in TypeScript, and not TOML")
    .action(async (dir, options) => finish((await import("../commands/init.js")).initCommand(dir, options)));

  kit
    .command("validate", "Check graph files, and show every fault", "graph.toml")
    .argument("<file...>", `graph files: ${fileHelp}`)
    .option("--graph <name>", "only this graph of a file that has several")
    .addOption(new Option("--mermaid", "draw each graph, as a Mermaid flowchart").conflicts("json"))
    .action(async (files, options) =>
      finish(await (await import("../commands/validate.js")).validateCommand(files, options)),
    );

  kit
    .command(
      "schedule",
      "List a graph's next firings, and the partition that each makes",
      "graph.toml --from 2026-03-07T12:00Z --count 3",
    )
    .argument("<file>", `a graph file: ${fileHelp}`)
    .option("--graph <name>", "the graph, of a file that has several")
    .option("--from <time>", "list those after this time (default: now)")
    .option("--count <n>", "how many", wholeNumber(1, 100_000), 10)
    .action(async (file, options) =>
      finish(await (await import("../commands/schedule.js")).scheduleCommand(file, options)),
    );

  kit
    .storeCommand("publish", "Make a definition, with its files, the one that daemons run", "graph.toml")
    .argument("<file...>", `graph files: ${fileHelp}`)
    .option("--graph <name>", "only this graph of a file that has several")
    .addOption(varOption("a default for one of its variables, in place of the file's"))
    .option("--take-assets", takeAssetsHelp)
    .option("--force", forceHelp)
    .action(async (files, options) =>
      finish(await (await import("../commands/publish.js")).publishCommand(files, options)),
    );

  kit
    .group("alert", "Try a graph's alerts")
    .command("test", "Send a trial message to each alert of a graph file", "graph.toml")
    .argument("<file>", `a graph file: ${fileHelp}`)
    .option("--graph <name>", "only this graph of a file that has several")
    .action(async (file, options) =>
      finish(await (await import("../commands/alert.js")).alertTestCommand(file, options)),
    );

  kit
    .graphCommand("unpublish", "Stop a graph's schedule, and keep its history", "sales")
    .action(async (graph, options) =>
      finish(await (await import("../commands/pause.js")).switchCommand("unpublish", graph, options)),
    );
}
