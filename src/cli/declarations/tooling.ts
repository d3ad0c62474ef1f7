// What serves editors and shells. These print no report, and so have no --json.
import { Argument, type Command, Option } from "commander";
import { repeated } from "../options.js";
import { terminal } from "../output/terminal.js";
import type { ExitCode } from "../store.js";

export function addTooling(program: Command, finish: (exit: ExitCode) => void): void {
  program
    .option("--env-file <file>", "with any command, set the variables in this file; may be repeated", repeated)
    .hook("preAction", async () => {
      const { envFile } = program.opts<{ envFile?: string[] }>();
      if (envFile) (await import("../env-file.js")).loadEnvFiles(envFile, process.env);
    });

  program.commandsGroup("Editors and shells:");
  program
    .command("schema")
    .description("Print the JSON Schema of graph files")
    .addHelpText("after", "\nExample:\n  freshet schema > graph.schema.json")
    .action(async () => {
      const { graphSchemaText } = await import("../../definition/schema/graph-schema.js");
      terminal.print(graphSchemaText());
    });
  program
    .command("completions")
    .description("Print the script that lets a shell complete commands and flags")
    .addArgument(new Argument("<shell>", "the shell").choices(["bash", "zsh", "fish"]))
    .addOption(new Option("--answer", "complete the words on stdin").hideHelp())
    .addHelpText("after", '\nExample:\n  eval "$(freshet completions bash)"')
    .action(async (shell, options) =>
      finish(await (await import("../commands/completions.js")).completionsCommand(program, shell, options)),
    );
}
