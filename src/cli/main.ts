#!/usr/bin/env node
import { tightenHeapAfterStartUp } from "../platform/heap.js";
import { execute, reportError } from "./execute.js";
import { terminal } from "./output/terminal.js";

// Some libraries leave an error unhandled, as esbuild does when it cannot start its process.
process.once("uncaughtException", (error) => {
  const exit = reportError(error);
  void terminal.drained().then(() => process.exit(exit));
});
terminal.exitNow = process.exit;
tightenHeapAfterStartUp();
// The exit is explicit, since an error may leave the timers of a half-started engine behind.
void execute(process.argv.slice(2)).then(process.exit);
