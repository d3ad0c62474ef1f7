// Finds the files that a program uses: from its command, from the tracers of Python and Node, and from its depfile.
import { existsSync, rmSync } from "node:fs";
import type { Environment } from "../../core/platform.js";
import { joinTraces, type Trace } from "../../core/staleness/trace.js";
import { readDepfile, readTrace } from "../../platform/tracing/reports.js";
import { CommandScan } from "../../platform/tracing/scan.js";
import { tracingVariables } from "../../platform/tracing/variables.js";
import type { Launch } from "../launcher/protocol.js";

/**
 * Returns the variables to add to a program's environment, and `finish`, which returns the trace after it has ended.
 * `isOwn` means that the program is freshet's own command, which reports all the code that it runs.
 */
export function startTracing(
  launch: Launch,
  inherited: Environment,
  reports: { readonly trace: string; readonly depfile: string } | undefined,
  isOwn: boolean,
) {
  const env = { ...inherited, ...launch.env };
  const scan = isOwn ? undefined : new CommandScan(true);
  scan?.start(launch.argv, launch.cwd, env);
  const tracers = reports && !isOwn ? tracingVariables(reports.trace, env) : {};
  if (scan?.restrictsNode) delete tracers.NODE_OPTIONS;

  function finish(): Trace {
    const [trace, depfile] = [reports?.trace, reports?.depfile].map((file) =>
      file && existsSync(file) ? file : undefined,
    );
    try {
      return joinTraces(
        scan && readTrace(scan, trace, launch.cwd, env),
        depfile ? readDepfile(depfile, launch.cwd, scan ? "read" : "code") : undefined,
      );
    } finally {
      for (const file of [trace, depfile]) if (file) rmSync(file, { force: true, recursive: true });
    }
  }
  return { variables: { ...tracers, ...(reports && { FRESHET_DEPFILE: reports.depfile }) }, finish };
}
