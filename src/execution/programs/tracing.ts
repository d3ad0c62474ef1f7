// Finds the files that a program uses: from its command, from the tracers of Python and Node, and from its depfile.
import { existsSync, rmSync } from "node:fs";
import type { Environment } from "../../core/platform.js";
import { joinTraces, type Trace } from "../../core/staleness/trace.js";
import { readDepfile, readTrace } from "../../platform/tracing/reports.js";
import { CommandScan } from "../../platform/tracing/scan.js";
import { tracingVariables } from "../../platform/tracing/variables.js";
import type { Launch } from "../launcher/protocol.js";

/** The files to which a program reports, and the launcher's private folder, which holds them. */
interface Reports {
  readonly folder: string;
  readonly trace: string;
  readonly depfile: string;
}

const ifExists = (file: string | undefined): string | undefined => (file && existsSync(file) ? file : undefined);

/**
 * Returns the variables to add to a program's environment, and `finish`, which returns the trace after it has ended.
 * `isOwn` means that the program is freshet's own command, which reports all the code that it runs.
 */
export function startTracing(
  { argv, cwd, env }: Pick<Launch, "argv" | "cwd" | "env">,
  inherited: Environment,
  reports: Reports | undefined,
  isOwn: boolean,
) {
  const scan = isOwn ? undefined : new CommandScan(true);
  scan?.start(argv, cwd, inherited, env);
  const variables = reports && scan ? tracingVariables(reports.trace, inherited, env) : {};
  if (scan?.restrictsNode) delete variables.NODE_OPTIONS;
  if (reports) variables.FRESHET_DEPFILE = reports.depfile;

  function finish(): Trace {
    const traceFile = ifExists(reports?.trace);
    const depfile = ifExists(reports?.depfile);
    try {
      const trace = joinTraces(
        scan && readTrace(scan, traceFile, cwd, inherited, env),
        depfile ? readDepfile(depfile, cwd, scan ? "read" : "code") : undefined,
      );
      if (!reports || trace.accesses.length === 0) return trace;
      // Files in the launcher's folder are private to this task, so they are not traced.
      return { ...trace, accesses: trace.accesses.filter(({ path }) => !path.startsWith(reports.folder)) };
    } finally {
      if (traceFile) rmSync(traceFile, { force: true, recursive: true });
      if (depfile) rmSync(depfile, { force: true, recursive: true });
    }
  }
  return { variables, finish };
}
