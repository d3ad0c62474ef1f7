// The worker's side of a runner's process: starts it, sends it batches of commands, and reports how it ended.
import { type ChildProcess, spawn } from "node:child_process";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import type { Environment } from "../../core/platform.js";
import { killSessions } from "../../platform/processes.js";
import { evictWhenIdle, LruCache } from "../../util/collections/lru-cache.js";
import { isOutOfDescriptors, outOfDescriptors } from "../../util/errors.js";
import { dataFrame, frameReader, messageFrame } from "../launcher/protocol.js";
import type { LauncherSession } from "../launcher/session.js";
import {
  commandsDescriptor,
  type Input,
  type RunnerCommand,
  type RunnerReport,
  reportsDescriptor,
} from "./protocol.js";

export interface RunnerEvents {
  report(report: RunnerReport): void;
  /** Receives output. `task` is undefined for output that bypassed `console`, as from native code or a program. */
  output(task: number | undefined, bytes: Buffer): void;
}

/** The size from which an input is sent and parsed once, and shared between tasks. */
const sharedCharactersMin = 1024;
/** How much shared input a runner keeps for later tasks. */
const sharedCharactersMax = 128 * 1024 * 1024;
/** The time allowed for the user's own `exit` listeners. */
const exitMs = 1000;

export class RunnerProcess {
  events: RunnerEvents | undefined;
  /** Resolves to a description of how the process ended. */
  readonly closed: Promise<string>;
  batchesSent = 0;
  batchesAcked = 0;
  /** When the process last answered, or last had nothing to answer. */
  private answeredAt = 0;
  private readonly process: ChildProcess;
  private readonly commands?: Socket;
  private readonly shared = new LruCache<string, number>(sharedCharactersMax, evictWhenIdle);
  private values = 0;
  private batch: RunnerCommand[] = [];
  private stderr = "";

  constructor(
    readonly session: LauncherSession,
    env: Environment,
    cwd: string,
  ) {
    const child = spawn(process.execPath, [createRequire(import.meta.url).resolve("#runner")], {
      cwd,
      env: { ...env, ...session.mark },
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "pipe", "pipe"],
    });
    this.process = child;
    const unguard = child.pid === undefined ? undefined : session.guard(child.pid);
    const streams = (child.stdio ?? []) as unknown as (Socket | undefined)[];
    for (const stream of streams) stream?.on("error", () => {});
    this.commands = streams[commandsDescriptor];
    streams[reportsDescriptor]?.on(
      "data",
      frameReader<RunnerReport[]>({
        message: (_, reports) => {
          for (const report of reports) this.receive(report);
        },
        data: (task, _, bytes) => this.events?.output(task, bytes),
      }),
    );
    for (const stream of [child.stdout, child.stderr]) stream?.on("data", (bytes: Buffer) => this.receiveRaw(bytes));
    child.on("exit", () => {
      // Kill the processes that its functions started.
      killSessions([], child.pid === undefined ? [] : [child.pid]);
      unguard?.();
      // A process that left the session may still hold the output pipes open.
      const timer = setTimeout(() => streams.map((stream) => stream?.destroy()), exitMs);
      child.on("close", () => clearTimeout(timer));
    });
    this.closed = new Promise<string>((resolve) => {
      child.on("error", (error) =>
        resolve(isOutOfDescriptors(error) ? outOfDescriptors : `it could not be started in ${cwd} (${error.message})`),
      );
      child.on("close", (status, signal) => resolve(this.describeExit(status, signal)));
    });
  }

  /** How long the process has left a batch unanswered. */
  get silentMs(): number {
    return this.batchesAcked === this.batchesSent ? 0 : performance.now() - this.answeredAt;
  }

  /** Queues a command, and returns the number of its batch. */
  send(command: RunnerCommand): number {
    if (this.batch.push(command) === 1) process.nextTick(() => this.flush());
    return this.batchesSent + 1;
  }

  /** Returns a small input as it is. Sends a large one once, and returns its number. */
  share(text: string): Input {
    if (text.length < sharedCharactersMin) return text;
    let value = this.shared.get(text);
    if (value === undefined) {
      value = ++this.values;
      this.commands?.write(dataFrame(value, "stdout", Buffer.from(text)));
    }
    this.shared.setWithoutTrim(text, value, text.length);
    return value;
  }

  kill(): void {
    const { pid, exitCode, signalCode } = this.process;
    if (pid !== undefined && exitCode === null && signalCode === null) killSessions([pid], []);
  }

  async close(): Promise<void> {
    this.commands?.end();
    const timer = setTimeout(() => this.kill(), exitMs);
    await this.closed;
    clearTimeout(timer);
  }

  private flush(): void {
    // Values are dropped after the commands that use them.
    for (const value of this.shared.trim()) this.batch.push({ type: "forget", value });
    if (this.batchesAcked === this.batchesSent++) this.answeredAt = performance.now();
    if (this.commands?.writable) this.commands.write(messageFrame<RunnerCommand[]>(0, this.batch));
    this.batch = [];
  }

  private receive(report: RunnerReport): void {
    if (report.type === "ack") {
      this.batchesAcked++;
      this.answeredAt = performance.now();
    }
    this.events?.report(report);
  }

  private receiveRaw(bytes: Buffer): void {
    this.stderr = (this.stderr + bytes.toString("latin1")).slice(-8192);
    if (!this.isOutOfDescriptors) this.events?.output(undefined, bytes);
  }

  /** True if Node ran out of file descriptors while loading the runner, which it reports with a stack trace. */
  private get isOutOfDescriptors(): boolean {
    return this.batchesAcked === 0 && isOutOfDescriptors(this.stderr);
  }

  private describeExit(status: number | null, signal: string | null): string {
    if (
      signal &&
      /heap out of memory|Fatal JavaScript (out of memory|invalid size)|Fatal process out of memory/.test(this.stderr)
    ) {
      return "it ran out of memory; use less at a time, or raise the limit with NODE_OPTIONS=--max-old-space-size=MB";
    }
    if (signal === "SIGKILL") return "its process was killed by SIGKILL, as when the machine runs out of memory";
    if (signal) return `its process was killed by ${signal}`;
    // Any output before the first answer comes from Node itself.
    if (this.isOutOfDescriptors) return outOfDescriptors;
    const firstError = this.batchesAcked === 0 ? /^.*(?:Error|node:).*$/m.exec(this.stderr)?.[0] : undefined;
    return `its process ended with exit status ${status}${firstError ? ` (${firstError.trim()})` : ""}`;
  }
}
