// What the declarations of commands share.
import type { Command } from "commander";
import { partition, storeOption } from "./arguments.js";
import type { Exit } from "./session.js";

export const graphHelp = "the graph's name";
export const partitionHelp = "2026-09-15, 2026-09-15T02, 2026-W38, 2026-09, latest, none, or another key";
export const fileHelp = "TOML, TypeScript or JavaScript";
export const takeAssetsHelp = "move assets from the graph that owns them";
export const forceHelp = "change the partition or time zone of a graph that has runs";
export const waitHelp = "accepted for swale's sake: a request is always applied at once";

export class Kit {
  constructor(
    private readonly program: Command,
    readonly finish: (exit: Exit) => void,
    private readonly words = "freshet",
  ) {}

  /** For commands of two words. */
  group(name: string, description: string): Kit {
    return new Kit(this.program.command(name).description(description), this.finish, `${this.words} ${name}`);
  }

  command(name: string, description: string, ...examples: string[]): Command {
    const lines = examples.map((example) => `  ${this.words} ${name} ${example}`.trimEnd());
    return this.program
      .command(name)
      .description(description)
      .option("--json", "print JSON lines")
      .addHelpText("after", `\nExample:\n${lines.join("\n")}`);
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
