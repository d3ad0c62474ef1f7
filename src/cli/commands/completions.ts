import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { complete } from "../completions/complete.js";
import { scripts } from "../completions/scripts.js";
import { terminal } from "../output/terminal.js";
import type { ExitCode } from "../store.js";

export async function completionsCommand(
  program: Command,
  shell: keyof typeof scripts,
  { answer }: { answer?: boolean },
): Promise<ExitCode> {
  if (!answer) terminal.print(scripts[shell]);
  else {
    const { kind, words } = complete(program, (await text(process.stdin)).replace(/\n$/, "").split("\n"));
    terminal.print([kind, ...words.map((offer) => offer.join("\t").trimEnd())].join("\n"));
  }
  return 0;
}
