// Runs one command line to its exit status. It leaves the process alone, so that tests can call it in their own.
import { codeOf, UsageError } from "../model/errors.js";
import { version } from "../system/version.js";
import { accountOf } from "./mishaps.js";
import type { Exit } from "./session.js";
import { terminal } from "./terminal.js";

let hasReported = false;

/** Prints an error, and returns the exit status for it. */
export function report(error: unknown): Exit {
  // Commander has printed its own message.
  if (codeOf(error)?.startsWith("commander.")) return (error as { exitCode: number }).exitCode === 0 ? 0 : 2;
  // Errors after the first are mostly caused by it.
  if (!hasReported) terminal.error(accountOf(error));
  hasReported = true;
  return error instanceof UsageError ? 2 : 1;
}

/** Runs a command, and resolves to its exit status once its output is written. */
export async function execute(args: readonly string[]): Promise<Exit> {
  let exit: Exit = 0;
  try {
    if (args.length === 1 && args[0] === "--version") terminal.print(`freshet ${version}`);
    else {
      if (args[0] === "run") (await import("../operators/launcher/session.js")).Session.startEarly();
      const { buildProgram } = await import("./program.js");
      await buildProgram((status) => {
        exit = status;
      }, args[0]).parseAsync(args, { from: "user" });
    }
  } catch (error) {
    exit = report(error);
  }
  await terminal.drained();
  return exit;
}
