#!/usr/bin/env node
import { CommanderError } from "commander";
import { codeOf, UsageError, UserError } from "../model/errors.js";
import { buildProgram } from "./program.js";
import type { Exit } from "./session.js";
import { terminal } from "./terminal.js";

function report(error: unknown): Exit {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (error instanceof UserError) terminal.error(error.message);
  else if ((error as NodeJS.ErrnoException)?.syscall === "uv_cwd")
    terminal.error("the working folder is gone; cd to one that exists");
  else if (codeOf(error) !== undefined && "syscall" in (error as Error)) terminal.error((error as Error).message);
  else
    terminal.error(
      `freshet has a bug; what it recorded is safe. Please report this:\n${(error as Error)?.stack ?? error}`,
    );
  return error instanceof UsageError ? 2 : 1;
}

let exit: Exit = 0;
try {
  await buildProgram((status) => {
    exit = status;
  }).parseAsync();
} catch (error) {
  exit = report(error);
}
await terminal.drained();
// After a fault, timers of a half-started engine may be left.
process.exit(exit);
