#!/usr/bin/env node
import { codeOf, UsageError } from "../model/errors.js";
import { accountOf } from "./mishaps.js";
import type { Exit } from "./session.js";
import { terminal } from "./terminal.js";

function report(error: unknown): Exit {
  // Commander has printed its own message.
  if (codeOf(error)?.startsWith("commander.")) return (error as { exitCode: number }).exitCode === 0 ? 0 : 2;
  terminal.error(accountOf(error));
  return error instanceof UsageError ? 2 : 1;
}

let exit: Exit = 0;
try {
  // Loaded here, so that a lack of descriptors for its many files is reported too.
  const { buildProgram } = await import("./program.js");
  await buildProgram((status) => {
    exit = status;
  }).parseAsync();
} catch (error) {
  exit = report(error);
}
await terminal.drained();
// After a fault, timers of a half-started engine may be left.
process.exit(exit);
