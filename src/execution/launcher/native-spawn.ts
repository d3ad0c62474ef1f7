// Starts programs with posix_spawn. On Linux, Node's own spawn copies this process first, which takes longer than a
// short program runs. It also gives the program sockets, on which `echo x > /dev/stderr` fails.
import { closeSync, openSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { killOnHangUp, letChildrenInherit, makeMemoryFile, makePipe, reapChild, spawnSession } from "./libc.js";
import { Pipe } from "./pipe.js";
import type { Exit, Stream } from "./protocol.js";
import { feedStdin, type Spawner } from "./spawn.js";

const running = new Map<number, (exit: Exit) => void>();
const nullDevice = openSync("/dev/null", "r");

/** A pipe whose write end only this process holds, so that it hangs up however this process dies. */
const [ownPipe] = makePipe();

/** Opens a new reader of that pipe. Each program needs its own, because a reader signals one process group. */
function openOwnPipe(): number | undefined {
  try {
    const reader = openSync(`/proc/self/fd/${ownPipe}`, "r");
    letChildrenInherit(reader);
    return reader;
  } catch {
    // Without /proc, the worker or its successor kills what this process leaves behind.
    return undefined;
  }
}

function signalName(signal: number): string {
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0] ?? `signal ${signal}`;
}

process.on("SIGCHLD", () => {
  for (let child = reapChild(); child; child = reapChild()) {
    const { pid, status, signal } = child;
    const exited = running.get(pid);
    running.delete(pid);
    exited?.(signal === 0 ? { status } : { signal: signalName(signal) });
  }
});

/** Returns an in-memory file for stdin. Unlike a pipe it needs no feeding, however large it is. */
function inputFile(text: string): number {
  const file = makeMemoryFile();
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; ) at += writeSync(file, bytes, at, bytes.length - at, at);
  return file;
}

export const nativeSpawner: Spawner = (environment) => {
  if (environment.PATH === undefined) delete process.env.PATH;
  else process.env.PATH = environment.PATH;
  const inherited = Object.entries(environment).map(([name, value]) => ({ name, entry: `${name}=${value}` }));
  return ({ program, argv, cwd, env, stdin, stdinRest, mergesOutput }, events) => {
    const entries = inherited.filter(({ name }) => !Object.hasOwn(env, name)).map(({ entry }) => entry);
    for (const [name, value] of Object.entries(env)) entries.push(`${name}=${value}`);
    process.chdir(cwd);

    const open = new Set<Pipe>();
    const pipe = (stream: Stream): number => {
      const taken = Pipe.take((bytes) => events.data(stream, bytes));
      open.add(taken);
      return taken.writer;
    };
    const finishPipes = (done: () => void): void => {
      for (const each of [...open]) each.finish(() => open.delete(each) && open.size === 0 && done());
    };
    let input: number | undefined;
    let reader: number | undefined;
    let feeder: Socket | undefined;
    try {
      const stderr = pipe("stderr");
      const stdout = mergesOutput ? stderr : pipe("stdout");
      if (stdinRest) {
        const [readEnd, fd] = makePipe();
        input = readEnd;
        feeder = new Socket({ fd, readable: false });
        feedStdin(feeder, stdin ?? "", stdinRest);
      } else if (stdin !== undefined) input = inputFile(stdin);
      reader = openOwnPipe();
      const pid = spawnSession(program, argv, entries, [input ?? nullDevice, stdout, stderr]);
      if (reader !== undefined) killOnHangUp(reader, pid);
      running.set(pid, (exit) => {
        feeder?.destroy();
        events.exited(exit);
        finishPipes(events.drained);
      });
      return { pid, outputs: () => Array.from(open, ({ socket }) => socket) };
    } catch (error) {
      feeder?.destroy();
      finishPipes(() => {});
      throw error;
    } finally {
      for (const file of [input, reader]) if (file !== undefined) closeSync(file);
    }
  };
};
