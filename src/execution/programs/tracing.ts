// Finds the files that a program uses: from its command, from the tracers of Python and Node, and from its depfile.
import { existsSync, rmSync } from "node:fs";
import type { Environment } from "../../core/platform.js";
import { joinTraces, type Trace } from "../../core/staleness/trace.js";
import { readDepfile, readTrace } from "../../platform/tracing/reports.js";
import { CommandScan } from "../../platform/tracing/scan.js";
import { tracingVariables } from "../../platform/tracing/variables.js";
import type { Launch } from "../launcher/protocol.js";

export interface ReportFiles {
  readonly trace: string;
  readonly depfile: string;
}

export class Tracing {
  /** The variables to add to the program's environment. */
  readonly variables: Readonly<Record<string, string>>;
  private readonly scan: CommandScan | undefined;
  private readonly env: Environment;

  /** `isOwn` means that the program is freshet's own command, which reports all the code that it runs. */
  constructor(
    private readonly launch: Launch,
    inherited: Environment,
    private readonly reports: ReportFiles | undefined,
    isOwn: boolean,
  ) {
    this.env = { ...inherited, ...launch.env };
    this.scan = isOwn ? undefined : new CommandScan(true);
    this.scan?.start(launch.argv, launch.cwd, this.env);
    const tracers = reports && !isOwn ? tracingVariables(reports.trace, this.env) : {};
    if (this.scan?.restrictsNode) delete tracers.NODE_OPTIONS;
    this.variables = { ...tracers, ...(reports && { FRESHET_DEPFILE: reports.depfile }) };
  }

  /** Returns the trace. Call it after the program has ended. */
  finish(): Trace {
    const { scan, launch, env } = this;
    const [trace, depfile] = [this.reports?.trace, this.reports?.depfile].map((file) =>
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
}
