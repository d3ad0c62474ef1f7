#!/usr/bin/env node
import { codeOf, UsageError } from "../model/errors.js";
import { version } from "../system/version.js";
import { accountOf } from "./mishaps.js";
import type { Exit } from "./session.js";
import { terminal } from "./terminal.js";

function report(error: unknown): Exit {
  // Commander has printed its own message.
  if (codeOf(error)?.startsWith("commander.")) return (error as { exitCode: number }).exitCode === 0 ? 0 : 2;
  terminal.error(accountOf(error));
  return error instanceof UsageError ? 2 : 1;
}

async function obey(args: readonly string[]): Promise<Exit> {
  let exit: Exit = 0;
  // It needs none of the commands.
  if (args.length === 1 && args[0] === "--version") terminal.print(`freshet ${version}`);
  else {
    const { buildProgram } = await import("./program.js");
    await buildProgram((status) => {
      exit = status;
    }).parseAsync();
  }
  return exit;
}

void obey(process.argv.slice(2))
  .catch(report)
  .then(async (exit) => {
    await terminal.drained();
    // After a fault, timers of a half-started engine may be left.
    process.exit(exit);
  });
