// The launcher: a small process, in a session of its own, that starts a worker's programs. When its socket closes, even
// after `kill -9` of the worker, it kills the programs and everything that they started.
import { mkdirSync, rmSync, writeSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { setFlagsFromString } from "node:v8";
import type { Environment } from "../../core/platform.js";
import { groupsOf, killSessions, sessionsOfTasks } from "../../platform/processes.js";
import { tryOr } from "../../util/try-or.js";
import { Child } from "./child.js";
import {
  dataFrame,
  frameReader,
  type Launch,
  type LauncherMessage,
  messageFrame,
  socketDescriptor,
} from "./protocol.js";
import type { Output, Spawn, Spawner } from "./spawn.js";

/** The most unsent output. Beyond it, programs wait for the worker to catch up. */
const backlogBytes = 4 * 1024 * 1024;

const readFrames = frameReader({ message: receive });
const buffer = Buffer.allocUnsafe(65_536);
/** Reads past the stream, which would cost more than the message. The reader keeps chunks, so it gets copies. */
const onread = { buffer, callback: (count: number) => readFrames(Buffer.from(buffer.subarray(0, count))) };
const worker = new Socket({ fd: socketDescriptor, onread } as SocketConstructorOpts);
const children = new Map<number, Child>();
/** The sessions of ended programs, which may have left something running, such as a server for later tasks. */
let lingering = new Set<number>();
let guarded: readonly number[] = [];
const paused = new Set<Output>();
/** The outputs that are paused until a task's log catches up, by task number. */
const held = new Map<number, readonly Output[]>();
let spawn: Spawn | undefined;
let folder: string | undefined;
let deadline: NodeJS.Timeout | undefined;

/** Writes a frame directly if the socket has room. The stream takes the rest, and reports any error. */
function write(frame: Buffer): void {
  const written =
    worker.writable && worker.writableLength === 0 ? tryOr(() => writeSync(socketDescriptor, frame), 0) : 0;
  if (written < frame.length) worker.write(frame.subarray(written));
}

function send(task: number, message: LauncherMessage): void {
  write(messageFrame(task, message));
}

async function chooseSpawner(env: Environment): Promise<Spawner> {
  try {
    if (process.platform === "linux" && env.FRESHET_SPAWN !== "node")
      return (await import("./native-spawn.js")).nativeSpawner;
  } catch {
    // The native spawner's package is optional, and needs a C library from 2018 or later.
  }
  return (await import("./node-spawn.js")).nodeSpawner;
}

async function configure(env: Environment, wantedFolder: string): Promise<void> {
  spawn = (await chooseSpawner(env))(env);
  try {
    mkdirSync(wantedFolder, { mode: 0o700 });
    folder = wantedFolder;
  } catch {
    // Most tasks need no folder, and a task that does reports the problem.
  }
  send(0, { type: "ready", folder });
}

function hold(task: number): void {
  const outputs = children.get(task)?.spawned?.outputs() ?? [];
  held.set(task, outputs);
  for (const output of outputs) {
    output.pause();
    paused.delete(output);
  }
}

function release(task: number): void {
  for (const output of held.get(task) ?? []) output.resume();
  held.delete(task);
}

function launch(task: number, request: Launch, start: Spawn): void {
  const child = new Child({
    data(stream, bytes) {
      write(dataFrame(task, stream, bytes));
      if (worker.writableLength <= backlogBytes) return;
      for (const output of child.spawned?.outputs() ?? []) {
        output.pause();
        paused.add(output);
      }
    },
    ended(exit) {
      children.delete(task);
      // Resume the pipes, which the next program reuses.
      release(task);
      const pid = child.spawned?.pid;
      if (pid !== undefined) lingering.add(pid);
      send(task, { type: "ended", exit });
    },
  });
  children.set(task, child);
  child.start(start, request);
  const pid = child.spawned?.pid;
  if (pid !== undefined) send(task, { type: "started", pid });
}

function stop(task: number): void {
  send(task, { type: "stopping" });
  children.get(task)?.stop();
}

function setDeadline(ms: number | undefined): void {
  clearTimeout(deadline);
  if (ms !== undefined) deadline = setTimeout(() => process.exit(1), Math.max(0, ms));
}

function receive(task: number, message: LauncherMessage): void {
  if (message.type === "configure") void configure(message.env, message.folder);
  else if (message.type === "launch" && spawn) launch(task, message.launch, spawn);
  else if (message.type === "guard") guarded = message.sessions;
  else if (message.type === "deadline") setDeadline(message.ms);
  else if (message.type === "hold") hold(task);
  else if (message.type === "release") release(task);
  else if (message.type === "stop") stop(task);
}

function tick(): void {
  for (const child of children.values()) child.tick();
  if (lingering.size === 0) return;
  // Forget empty sessions soon, because an unrelated process may get the same number.
  lingering = new Set(groupsOf(lingering).keys());
  send(0, { type: "lingering", sessions: [...lingering] });
}

process.on("exit", () => {
  // Close the socket first, so that the worker does not blame its runners' deaths on their tasks.
  worker.destroy();
  const running = [...children.values()];
  const leaders = running.flatMap(({ spawned }) => spawned?.pid ?? []);
  killSessions([...guarded, ...leaders, ...sessionsOfTasks(running.map(({ marks }) => marks))], lingering);
  if (folder) rmSync(folder, { recursive: true, force: true });
});
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => process.exit(1));
for (const event of ["end", "error"]) worker.on(event, () => process.exit(0));

worker.on("drain", () => {
  for (const output of paused) output.resume();
  paused.clear();
});
setInterval(tick, 1000);
// The launcher only relays messages. Optimising that code would take more processor time than it saves.
setFlagsFromString("--no-opt");
