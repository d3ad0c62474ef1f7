// Helpers for declaring commands.
import type { Command } from "commander";
import { partition, storeOption } from "./options.js";
import type { ExitCode } from "./store.js";

export const graphHelp = "the graph's name";
export const partitionHelp = "2026-09-15, 2026-09-15T02, 2026-W38, 2026-09, latest, none, or another key";
export const fileHelp = "TOML, TypeScript or JavaScript";
export const takeAssetsHelp = "move assets from the graph that owns them";
export const forceHelp =
  "change the partition or time zone of a graph that has runs, or drop an asset that another follows";
export const waitHelp = "accepted for swale's sake: a request is always applied at once";

const exampleText = (lines: readonly string[]): string => `\nExample:\n${lines.join("\n")}`;

export class Kit {
  /** The first example of each command, for the help of their group. */
  private readonly firstExamples: string[] = [];

  constructor(
    private readonly program: Command,
    readonly finish: (exit: ExitCode) => void,
    private readonly words = "freshet",
  ) {}

  /** Adds a command that has subcommands. */
  group(name: string, description: string): Kit {
    const kit = new Kit(this.program.command(name).description(description), this.finish, `${this.words} ${name}`);
    kit.program.addHelpText("after", () => exampleText(kit.firstExamples));
    return kit;
  }

  command(name: string, description: string, ...examples: string[]): Command {
    const lines = examples.map((example) => `  ${this.words} ${name} ${example}`.trimEnd());
    this.firstExamples.push(...lines.slice(0, 1));
    return this.program
      .command(name)
      .description(description)
      .option("--json", "print JSON lines")
      .addHelpText("after", exampleText(lines));
  }

  storeCommand(...given: Parameters<Kit["command"]>): Command {
    return this.command(...given).addOption(storeOption());
  }

  graphCommand(...given: Parameters<Kit["command"]>): Command {
    return this.storeCommand(...given).argument("<graph>", graphHelp);
  }

  runCommand(...given: Parameters<Kit["command"]>): Command {
    return this.graphCommand(...given).argument("<partition>", partitionHelp, partition);
  }
}
