// Every command's name, arguments and help, by group. A command's code is loaded only when it runs.
import { Command } from "commander";
import { version } from "../platform/version.js";
import { Kit } from "./command.js";
import { addDbt } from "./declarations/dbt.js";
import { addDefining } from "./declarations/defining.js";
import { addOperating } from "./declarations/operating.js";
import { addReports } from "./declarations/reports.js";
import { addRequests } from "./declarations/requests.js";
import { addServing } from "./declarations/serving.js";
import { addState } from "./declarations/state.js";
import { addTooling } from "./declarations/tooling.js";
import type { ExitCode } from "./store.js";

const groups = {
  "Graph files:": addDefining,
  "Other tools:": addDbt,
  "Making runs:": addServing,
  "Asking for work:": addRequests,
  "Looking at runs:": addReports,
  "Operating a store:": addOperating,
  "For your own programs:": addState,
};

/** It may lack other commands than the one `asked` for, since declaring them all takes a while. */
export function buildProgram(finish: (exit: ExitCode) => void, asked?: string): Command {
  const program = new Command("freshet")
    .description("Declare the data that you want. freshet makes it in order, records it, and resumes after any crash.")
    .version(`freshet ${version}`)
    .exitOverride()
    .showHelpAfterError("(add --help for usage and an example)")
    .addHelpText("after", "\nExample:\n  freshet init sales && cd sales && freshet run graph.toml");
  const kit = new Kit(program, finish);
  for (const [heading, add] of Object.entries(groups)) {
    program.commandsGroup(heading);
    add(kit);
    if (program.commands.some((command) => command.name() === asked)) break;
  }
  addTooling(program, finish);
  return program;
}
