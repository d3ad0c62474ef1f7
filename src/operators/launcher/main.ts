// The launcher: a small process, in a session of its own, that starts a worker's programs. When its socket closes,
// as it does even after `kill -9`, it kills their process groups. Being small also makes its forks cheap.
import { mkdtempSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { messageOf } from "../../model/errors.js";
import { signalProcess } from "../../system/processes.js";
import { Child, type Surroundings } from "./child.js";
import { Pipes } from "./pipes.js";
import { dataFrame, frameReader, type Launch, type Message, messageFrame, socketDescriptor } from "./protocol.js";

/** Past this much unsent output, programs wait for the worker to catch up. */
const backlogBytes = 4 * 1024 * 1024;

const worker = new Socket({ fd: socketDescriptor });
const children = new Map<number, Child>();
/** Groups whose program has ended but left something running, such as a server for later tasks. */
const lingering = new Set<number>();
const paused = new Set<Socket>();
let surroundings: Surroundings | undefined;
let folder: string | undefined;

function send(task: number, message: Message): void {
  worker.write(messageFrame(task, message));
}

function configure(env: Surroundings["env"]): void {
  const temporary = env.TMPDIR || "/tmp";
  try {
    folder = mkdtempSync(join(temporary, "freshet-"));
    surroundings = { env, folder, pipes: new Pipes(folder).makeMore() };
    send(0, { type: "ready", folder });
  } catch (error) {
    const message = `cannot make pipes for tasks in ${temporary} (${messageOf(error)}); set TMPDIR to a writable folder`;
    send(0, { type: "broken", message });
  }
}

function launch(task: number, request: Launch, around: Surroundings): void {
  const child = new Child({
    data(stream, bytes) {
      worker.write(dataFrame(task, stream, bytes));
      if (worker.writableLength > backlogBytes) for (const { socket } of child.pipes) paused.add(socket.pause());
    },
    ended(exit) {
      children.delete(task);
      const lingers = child.pid !== undefined && signalProcess(-child.pid, 0);
      if (child.pid !== undefined && lingers) lingering.add(child.pid);
      send(task, { type: "ended", exit, lingers });
    },
  });
  children.set(task, child);
  child.start(request, around);
  if (child.pid !== undefined) send(task, { type: "started", pid: child.pid });
}

/** An empty group's number may be given to a stranger, so it is forgotten soon. */
function forgetEmptyGroups(): void {
  for (const pid of lingering) {
    if (!signalProcess(-pid, 0) && lingering.delete(pid)) send(0, { type: "group_gone", pid });
  }
}

process.on("exit", () => {
  const groups = [...lingering, ...Array.from(children.values(), ({ pid }) => pid)];
  for (const group of groups) if (group !== undefined) signalProcess(-group, "SIGKILL");
  if (folder) rmSync(folder, { recursive: true, force: true });
});
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => process.exit(1));
for (const event of ["end", "error"]) worker.on(event, () => process.exit(0));

worker.on("drain", () => {
  for (const socket of paused) socket.resume();
  paused.clear();
});
worker.on(
  "data",
  frameReader({
    message(task, message) {
      if (message.type === "configure") configure(message.env);
      else if (message.type === "launch" && surroundings) launch(task, message.launch, surroundings);
      else if (message.type === "stop") children.get(task)?.stop();
    },
  }),
);
setInterval(forgetEmptyGroups, 1000);
