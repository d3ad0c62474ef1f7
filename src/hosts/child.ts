// The worker's side of a runner's process: starts it, sends it batches of commands, and reports how it ended.
import { type ChildProcess, spawn } from "node:child_process";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { lacksDescriptors, outOfDescriptors } from "../model/errors.js";
import { Recent, whileInUse } from "../model/recent.js";
import type { Environment } from "../model/world.js";
import { dataFrame, frameReader, messageFrame } from "../operators/launcher/protocol.js";
import type { Session } from "../operators/launcher/session.js";
import { killSessions } from "../system/processes.js";
import { type Input, type Order, ordersDescriptor, type Report, reportsDescriptor } from "./protocol.js";

export interface ChildEvents {
  report(report: Report): void;
  /** Receives output. `task` is undefined for output that bypassed `console`, as from native code or a program. */
  output(task: number | undefined, bytes: Buffer): void;
}

/** An input of this size is sent and parsed once, and shared between tasks. */
const sharedCharacters = 1024;
/** How much shared input a runner keeps for later tasks. */
const keptCharacters = 128 * 1024 * 1024;
/** The time allowed for the script's own `exit` listeners. */
const exitMs = 1000;

export class HostChild {
  events: ChildEvents | undefined;
  /** Resolves to a description of how the process ended. */
  readonly closed: Promise<string>;
  batchesSent = 0;
  batchesHeard = 0;
  /** When the process last answered, or last had nothing to answer. */
  private answeredAt = 0;
  private readonly process: ChildProcess;
  private readonly orders: Socket | undefined;
  private readonly shared = new Recent<string, number>(keptCharacters, whileInUse);
  private values = 0;
  private batch: Order[] = [];
  private stderr = "";

  constructor(
    readonly session: Session,
    env: Environment,
    cwd: string,
  ) {
    const child = spawn(process.execPath, [createRequire(import.meta.url).resolve("#host")], {
      cwd,
      env: { ...env, ...session.mark },
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "pipe", "pipe"],
    });
    this.process = child;
    const unguard = child.pid === undefined ? undefined : session.guard(child.pid);
    const streams = (child.stdio ?? []) as unknown as (Socket | undefined)[];
    for (const stream of streams) stream?.on("error", () => {});
    this.orders = streams[ordersDescriptor];
    streams[reportsDescriptor]?.on(
      "data",
      frameReader<Report[]>({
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
        resolve(lacksDescriptors(error) ? outOfDescriptors : `it could not be started in ${cwd} (${error.message})`),
      );
      child.on("close", (status, signal) => resolve(this.howEnded(status, signal)));
    });
  }

  /** How long the process has left a batch unanswered. */
  get silentMs(): number {
    return this.batchesHeard === this.batchesSent ? 0 : performance.now() - this.answeredAt;
  }

  /** Queues a command, and returns the number of its batch. */
  send(order: Order): number {
    if (this.batch.push(order) === 1) process.nextTick(() => this.flush());
    return this.batchesSent + 1;
  }

  /** Returns a small input as it is. Sends a large one once, and returns its number. */
  share(text: string): Input {
    if (text.length < sharedCharacters) return text;
    let value = this.shared.get(text);
    if (value === undefined) {
      value = ++this.values;
      this.orders?.write(dataFrame(value, "stdout", Buffer.from(text)));
    }
    this.shared.set(text, value, text.length);
    return value;
  }

  kill(): void {
    const { pid, exitCode, signalCode } = this.process;
    if (pid !== undefined && exitCode === null && signalCode === null) killSessions([pid], []);
  }

  async close(): Promise<void> {
    this.orders?.end();
    const timer = setTimeout(() => this.kill(), exitMs);
    await this.closed;
    clearTimeout(timer);
  }

  private flush(): void {
    // Values are dropped after the commands that use them.
    for (const value of this.shared.trim()) this.batch.push({ type: "forget", value });
    if (this.batchesHeard === this.batchesSent++) this.answeredAt = performance.now();
    if (this.orders?.writable) this.orders.write(messageFrame<Order[]>(0, this.batch));
    this.batch = [];
  }

  private receive(report: Report): void {
    if (report.type === "heard") {
      this.batchesHeard++;
      this.answeredAt = performance.now();
    }
    this.events?.report(report);
  }

  private receiveRaw(bytes: Buffer): void {
    this.stderr = (this.stderr + bytes.toString("latin1")).slice(-8192);
    if (!this.isStarved) this.events?.output(undefined, bytes);
  }

  /** True if Node ran out of file descriptors while loading the runner, which it reports with a stack trace. */
  private get isStarved(): boolean {
    return this.batchesHeard === 0 && lacksDescriptors(this.stderr);
  }

  private howEnded(status: number | null, signal: string | null): string {
    if (
      signal &&
      /heap out of memory|Fatal JavaScript (out of memory|invalid size)|Fatal process out of memory/.test(this.stderr)
    ) {
      return "it ran out of memory; use less at a time, or raise the limit with NODE_OPTIONS=--max-old-space-size=MB";
    }
    if (signal === "SIGKILL") return "its process was killed by SIGKILL, as when the machine runs out of memory";
    if (signal) return `its process was killed by ${signal}`;
    // Any output before the first answer comes from Node itself.
    if (this.isStarved) return outOfDescriptors;
    const said = this.batchesHeard === 0 ? /^.*(?:Error|node:).*$/m.exec(this.stderr)?.[0] : undefined;
    return `its process ended with exit status ${status}${said ? ` (${said.trim()})` : ""}`;
  }
}
