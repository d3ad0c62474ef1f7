// The worker's side of a Python runner's process: starts it, exchanges messages with it, and reports how it ended.
import type { ChildProcess } from "node:child_process";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { isAbsolute } from "node:path";
import { limits } from "../../core/limits.js";
import type { Environment } from "../../core/platform.js";
import { killSessions, signalSessions } from "../../platform/processes.js";
import { type Installation, noteInstallation } from "../../platform/python/installation.js";
import { timings } from "../../platform/timings.js";
import { stampAt } from "../../platform/tracing/stamps.js";
import { errorCode, isOutOfDescriptors, messageOf, outOfDescriptors } from "../../util/errors.js";
import { tryOr } from "../../util/try-or.js";
import type { StrayOutput } from "../functions/stray-output.js";
import { frameReader, messageFrame } from "../launcher/protocol.js";
import type { LauncherSession } from "../launcher/session.js";
import { OrderedReports } from "./ordered-reports.js";
import type { LoadCommand, PythonCommand, PythonFailure, PythonReport, TraceLine } from "./protocol.js";
import { isRunning, type Start, spawnRunner } from "./spawn.js";

export interface ProcessOptions {
  readonly session: LauncherSession;
  readonly interpreter: string;
  readonly cwd: string;
  readonly env: Environment;
  readonly load: LoadCommand;
  /** Receives the output that belongs to no task. */
  readonly strayOutput: StrayOutput;
}

/** Receives what the process does while it runs a task. `output` may return a promise, which holds back the rest. */
export interface ProcessListener {
  report(report: PythonReport): void;
  output(bytes: Buffer): Promise<void> | undefined;
  closed(how: string): void;
}

type Failed = Extract<PythonReport, { type: "failed" }>;

/** The time allowed for the user's own `atexit` functions. */
const exitMs = 2000;
const choose = 'choose the interpreter with the graph\'s option "python"';
const taskEnded = { error: "its task has ended", kind: "StateError" };
/** Matches the files whose times say nothing about their content. */
const volatile = /^\/(proc|sys|dev)\//;

export function describeStartError(error: unknown, { interpreter, cwd }: Omit<Start, "env">): string {
  if (isOutOfDescriptors(error)) return outOfDescriptors;
  if (errorCode(error) !== "ENOENT" || !stampAt(cwd))
    return `${interpreter} could not be started in ${cwd} (${messageOf(error)}); ${choose}`;
  return `${interpreter} ${isAbsolute(interpreter) ? "does not exist" : "is not on PATH"}; install Python 3.10 or later, or ${choose}`;
}

export class PythonProcess {
  listener: ProcessListener | undefined;
  /** Resolves to a description of how the process ended. */
  readonly closed: Promise<string>;
  /** The environment variables that the user's code has set. */
  readonly variables = new Map<string, string>();
  installation: Installation | undefined;
  /** True once the process takes no more tasks. */
  isRetired = false;
  private readonly child: ChildProcess;
  private readonly lateVariables: Environment | undefined;
  private readonly commands?: Socket;
  private readonly ordered = new OrderedReports<PythonReport>({
    output: (bytes) => this.receiveOutput(bytes),
    report: (report) => this.receive(report),
  });
  private readonly heldFiles = new Map<string, string>();
  private output: Socket | undefined;
  private pipeClosed: Promise<unknown> | undefined;
  /** What the process printed before it had started as a runner. */
  private startErrors = "";
  /** How the process ended, once that is known. */
  private ending: string | undefined;
  private answer: ((report: PythonReport) => void) | undefined;

  constructor(readonly options: ProcessOptions) {
    const { session, interpreter, cwd, env } = options;
    const { child, variables } = spawnRunner({ interpreter, cwd, env: { ...env, ...session.mark } });
    this.lateVariables = variables;
    this.child = child;
    const unguard = child.pid === undefined ? undefined : session.guard(child.pid);
    const streams = (child.stdio ?? []) as unknown as (Socket | undefined)[];
    const [, stdout, stderr, commands, reports] = streams;
    for (const stream of streams) stream?.on("error", () => {});
    this.commands = commands;
    this.output = stdout?.on("data", (bytes: Buffer) => this.ordered.addOutput(bytes));
    stderr?.on("data", (bytes: Buffer) => {
      this.startErrors = (this.startErrors + bytes.toString()).slice(-4096);
    });
    const message = (_: number, report: PythonReport): void =>
      report.type === "hello" ? this.greet(report) : this.ordered.addReport(report);
    const read = frameReader({ message });
    reports?.on("data", (bytes: Buffer) => {
      try {
        read(bytes);
      } catch (error) {
        // A message may be too long for a string, and the user's code can write to any descriptor.
        this.ending ??= `its process sent a message that could not be read (${messageOf(error)})`;
        reports.destroy();
        this.kill();
      }
    });
    child.on("exit", () => {
      this.isRetired = true;
      // Kill the processes that its functions started.
      killSessions([], child.pid === undefined ? [] : [child.pid]);
      unguard?.();
      // A process that left the session may still hold the output open.
      setTimeout(() => [...streams, this.output].map((stream) => stream?.destroy()), exitMs).unref();
    });
    this.closed = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(describeStartError(error, options)));
      child.on("close", (status, signal) => resolve(this.describeExit(status, signal)));
    }).then(async (seen) => {
      await this.pipeClosed;
      const how = this.ending ?? seen;
      this.ending = how;
      this.isRetired = true;
      this.ordered.end();
      options.strayOutput.flush();
      this.answer?.({ type: "failed", failure: { message: how } });
      this.listener?.closed(how);
      return how;
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  /** Checks whether a file that the process has in memory has changed, or a package, or its launcher is gone. */
  get isOutdated(): boolean {
    if (this.options.session.isExiting || this.installation?.isCurrent === false) return true;
    for (const [path, stamp] of this.heldFiles) if (stampAt(path) !== stamp) return true;
    return false;
  }

  send(command: PythonCommand): void {
    if (this.commands?.writable) this.commands.write(messageFrame<PythonCommand>(0, command));
  }

  /** Waits for the report that ends a step of loading. */
  expect<Report extends PythonReport>(): Promise<Report | Failed> {
    if (this.ending) return Promise.resolve({ type: "failed", failure: { message: this.ending } });
    const late: PythonFailure = {
      message: `it had not finished loading after ${limits.loadMs / 1000} s`,
      hint: "top-level code runs in every runner, so move slow work into a node",
    };
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.answer?.({ type: "failed", failure: late }), limits.loadMs);
      this.answer = (report) => {
        clearTimeout(timer);
        this.answer = undefined;
        resolve(report as Report | Failed);
        if (report.type === "failed") this.kill();
      };
    });
  }

  /** Interrupts the function and its programs, and kills them if they have not ended after a while. */
  interrupt(): void {
    this.isRetired = true;
    const timer = setTimeout(() => this.kill(), timings.killGraceMs);
    void this.closed.then(() => clearTimeout(timer));
    if (this.isRunning) signalSessions(new Set([this.pid as number]), "SIGTERM", "SIGCONT");
  }

  async close(): Promise<void> {
    this.isRetired = true;
    if (this.answer) this.kill();
    this.commands?.end();
    const timer = setTimeout(() => this.kill(), exitMs);
    await this.closed;
    clearTimeout(timer);
  }

  private get isRunning(): boolean {
    return isRunning(this.child);
  }

  private kill(): void {
    this.isRetired = true;
    if (this.isRunning) killSessions([this.pid as number], []);
  }

  private greet(hello: Extract<PythonReport, { type: "hello" }>): void {
    const { interpreter, cwd, env, load } = this.options;
    // Node gives a child sockets, and on Linux a program cannot open /dev/stdout if that is one.
    const flags = constants.O_RDONLY | constants.O_NONBLOCK;
    const fd = tryOr(() => openSync(`/proc/${hello.pid}/fd/${hello.pipe}`, flags), undefined);
    // An escape is at most three times as long as its character.
    const setUp = { variables: this.lateVariables, outputLengthMax: 3 * limits.outputBytes };
    this.send({ type: "load", marker: this.ordered.marker, hasPipe: fd !== undefined, ...setUp, ...load });
    if (fd !== undefined) {
      const pipe = new Socket({ fd, readable: true, writable: false }).on("error", () => {});
      this.output = pipe.on("data", (bytes: Buffer) => this.ordered.addOutput(bytes));
      this.pipeClosed = new Promise((resolve) => pipe.on("close", resolve));
    }
    this.installation = noteInstallation(interpreter, cwd, env, hello);
  }

  private receive(report: PythonReport): void {
    if (report.type === "variables") for (const [name, value] of report.pairs) this.variables.set(name, value);
    if ("holds" in report) this.hold(report.holds ?? []);
    if (this.listener) this.listener.report(report);
    // A thread that a task left behind may still call State or `throttle`.
    else if (report.type === "state" || report.type === "throttle")
      this.send({ type: "answer", id: report.id, ...taskEnded });
    else if (report.type !== "variables" && report.type !== "used") this.answer?.(report);
  }

  private hold(lines: readonly TraceLine[]): void {
    for (const [use, path = "", stamp = ""] of lines) {
      if (volatile.test(path) || this.heldFiles.has(path)) continue;
      if (use === "code" || use === "read") this.heldFiles.set(path, stamp);
      else if (use === "list") this.heldFiles.set(path, stampAt(path));
    }
  }

  private receiveOutput(bytes: Buffer): void {
    const { listener, output } = this;
    if (!listener) this.options.strayOutput.write(bytes);
    const backlog = listener?.output(bytes);
    if (!backlog || !this.isRunning) return;
    output?.pause();
    void backlog.then(() => output?.resume());
  }

  private describeExit(status: number | null, signal: string | null): string {
    if (signal === "SIGKILL") return "its process was killed by SIGKILL, as when the machine runs out of memory";
    if (signal) return `its process was killed by ${signal}`;
    if (this.installation) return `its process ended with exit status ${status}`;
    const why = this.startErrors.trim().split("\n").at(-1) || `exit status ${status}`;
    return `${this.options.interpreter} did not start as a runner (${why}); ${choose}`;
  }
}
