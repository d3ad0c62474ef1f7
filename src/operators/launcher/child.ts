// One program inside the launcher, from its start until it has ended and its output is in.
import { spawn } from "node:child_process";
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "../../model/errors.js";
import type { Environment } from "../../model/world.js";
import { groupIsRunning, signalProcess } from "../../system/processes.js";
import type { Pipe, Pipes } from "./pipes.js";
import type { Exit, Launch, Stream } from "./protocol.js";

/** Between SIGTERM and SIGKILL. */
export const graceMs = 5000;
const lookAgainMs = 20;

export interface Surroundings {
  readonly env: Environment;
  readonly folder: string;
  readonly pipes: Pipes;
}

export interface ChildEvents {
  data(stream: Stream, bytes: Uint8Array): void;
  ended(exit: Exit): void;
}

/** A file without a name. Unlike a socket it can be opened again as /dev/stdin, and nobody has to feed it. */
function inputFile(folder: string, text: string): number {
  const path = join(folder, "stdin");
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; ) at += writeSync(file, bytes, at, bytes.length - at, at);
  return file;
}

export class Child {
  /** Also the id of its process group. */
  pid: number | undefined;
  readonly pipes: Pipe[] = [];
  private exit: Exit | undefined;
  /** What must still happen before it has ended: its exit, each pipe's end, and a stop that is under way. */
  private awaited = 1;
  private isStopping = false;

  constructor(private readonly events: ChildEvents) {}

  start({ program, argv, cwd, env, stdin, mergesOutput }: Launch, surroundings: Surroundings): void {
    const failed = (error: unknown): void =>
      this.exited({ unstarted: { code: codeOf(error), message: messageOf(error) } });
    let input: number | undefined;
    try {
      const stderr = this.pipe(surroundings.pipes, "stderr");
      const stdout = mergesOutput ? stderr : this.pipe(surroundings.pipes, "stdout");
      input = stdin === undefined ? undefined : inputFile(surroundings.folder, stdin);
      const child = spawn(program, argv.slice(1), {
        argv0: argv[0],
        cwd,
        env: { ...surroundings.env, ...env },
        detached: true,
        stdio: [input ?? "ignore", stdout.writer, stderr.writer],
      });
      this.pid = child.pid;
      child.on("error", failed);
      child.on("exit", (status, signal) => this.exited(signal ? { signal } : { status: status ?? 0 }));
    } catch (error) {
      failed(error);
    } finally {
      if (input !== undefined) closeSync(input);
    }
  }

  /** SIGTERM, a grace period, then SIGKILL, to the whole group. */
  stop(): void {
    const group = this.pid;
    if (group === undefined || this.isStopping) return;
    this.isStopping = true;
    this.awaited++;
    signalProcess(-group, "SIGTERM");
    // A suspended process would not act on it.
    signalProcess(-group, "SIGCONT");
    const deadline = performance.now() + graceMs;
    const timer = setInterval(() => {
      if (performance.now() > deadline) signalProcess(-group, "SIGKILL");
      if (!this.exit || groupIsRunning(group)) return;
      clearInterval(timer);
      // Whatever holds a pipe now has left the group, and is not waited for.
      for (const pipe of this.pipes) pipe.discard();
      this.step();
    }, lookAgainMs);
  }

  private pipe(pipes: Pipes, stream: Stream): Pipe {
    const pipe = pipes.take();
    pipe.sink = (bytes) => this.events.data(stream, bytes);
    this.pipes.push(pipe);
    return pipe;
  }

  private exited(exit: Exit): void {
    if (this.exit) return;
    this.exit = exit;
    for (const pipe of [...this.pipes]) {
      this.awaited++;
      pipe.finish(() => {
        this.pipes.splice(this.pipes.indexOf(pipe), 1);
        this.step();
      });
    }
    this.step();
  }

  private step(): void {
    if (--this.awaited === 0 && this.exit) this.events.ended(this.exit);
  }
}
