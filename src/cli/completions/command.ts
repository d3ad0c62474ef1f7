import { text } from "node:stream/consumers";
import type { Command } from "commander";
import type { Exit } from "../session.js";
import { terminal } from "../terminal.js";
import { offersFor } from "./offers.js";
import { scripts } from "./scripts.js";

export async function completionsCommand(
  program: Command,
  shell: keyof typeof scripts,
  { answer }: { answer?: boolean },
): Promise<Exit> {
  if (!answer) terminal.print(scripts[shell]);
  else {
    const { kind, words } = offersFor(program, (await text(process.stdin)).replace(/\n$/, "").split("\n"));
    terminal.print([kind, ...words.map((offer) => offer.join("\t").trimEnd())].join("\n"));
  }
  return 0;
}
