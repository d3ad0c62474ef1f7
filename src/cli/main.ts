#!/usr/bin/env node
import { join } from "node:path";
import { codeOf, UsageError } from "../model/errors.js";
import { useCodeCache } from "../system/code-cache.js";
import { tightenHeapAfterStartUp } from "../system/heap.js";
import { version } from "../system/version.js";
import { accountOf } from "./mishaps.js";
import type { Exit } from "./session.js";
import { terminal } from "./terminal.js";

let hasReported = false;

function report(error: unknown): Exit {
  // Commander has printed its own message.
  if (codeOf(error)?.startsWith("commander.")) return (error as { exitCode: number }).exitCode === 0 ? 0 : 2;
  // What follows a first fault is mostly its echo.
  if (!hasReported) terminal.error(accountOf(error));
  hasReported = true;
  return error instanceof UsageError ? 2 : 1;
}

async function obey(args: readonly string[]): Promise<Exit> {
  let exit: Exit = 0;
  // It needs none of the commands.
  if (args.length === 1 && args[0] === "--version") terminal.print(`freshet ${version}`);
  else {
    if (args[0] === "run") (await import("../operators/launcher/session.js")).Session.startEarly();
    useCodeCache(join(import.meta.dirname, "command"));
    tightenHeapAfterStartUp();
    const { buildProgram } = await import("./program.js");
    await buildProgram((status) => {
      exit = status;
    }, args[0]).parseAsync();
  }
  return exit;
}

async function leave(exit: Exit): Promise<void> {
  await terminal.drained();
  // After a fault, timers of a half-started engine may be left.
  process.exit(exit);
}

// Some libraries leave an error unheard, as esbuild does when it cannot start its process.
process.once("uncaughtException", (error) => leave(report(error)));
void obey(process.argv.slice(2)).catch(report).then(leave);
