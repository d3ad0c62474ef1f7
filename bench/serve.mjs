import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { family } from "./memory.mjs";

// One listener for each program.
process.setMaxListeners(0);

function killIfThere(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It went with its parent.
  }
}

/** Starts a program that runs until it is stopped, or until this process ends. */
export function serve(program, args, options) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const kill = () => {
    const isRunning = child.exitCode === null && child.signalCode === null;
    for (const pid of isRunning && child.pid ? family(child.pid) : []) killIfThere(pid);
  };
  const news = new EventEmitter();
  let [log, isOver] = ["", false];
  const add = (text) => {
    log += text;
    news.emit("more");
  };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", add);
  process.on("exit", kill);
  child
    .on("error", (error) => add(error.message))
    .on("close", () => {
      isOver = true;
      process.off("exit", kill);
      add("");
    });
  const checkAlive = () => {
    if (isOver) throw new Error(`${program} ended:\n${log.slice(-4000)}`);
  };
  return {
    pid: child.pid,
    /** Resolves once it has printed the text so many times. */
    async says(text, times = 1) {
      while (log.split(text).length <= times) {
        checkAlive();
        await once(news, "more");
      }
    },
    async answers(url) {
      for (; !(await fetch(url).catch(() => undefined))?.ok; await sleep(200)) checkAlive();
    },
    /** Without a signal, it kills all that the program started. */
    async stop(signal) {
      if (child.exitCode !== null || child.signalCode !== null) return;
      if (signal) child.kill(signal);
      else kill();
      await once(child, "exit");
    },
  };
}
