import { text } from "node:stream/consumers";
import { Argument, Command, Option } from "commander";
import { defineCommand } from "../command.js";
import { complete } from "../completions/complete.js";
import { scripts } from "../completions/scripts.js";
import { terminal } from "../output/terminal.js";
// biome-ignore lint/suspicious/noImportCycles: the table of commands loads this file lazily
import { buildProgram } from "../program.js";

export default defineCommand({
  examples: ['eval "$(freshet completions bash)"'],
  usage: () =>
    new Command()
      .addArgument(new Argument("<shell>", "the shell").choices(["bash", "zsh", "fish"] as const))
      .addOption(new Option("--answer", "complete the words on stdin").hideHelp()),
  async run(shell, { answer }) {
    if (!answer) return terminal.print(scripts[shell]);
    const typed = (await text(process.stdin)).replace(/\n$/, "").split("\n");
    const { kind, words } = complete(await buildProgram(typed.slice(0, -1)), typed);
    terminal.print([kind, ...words.map((word) => word.join("\t").trimEnd())].join("\n"));
  },
});
