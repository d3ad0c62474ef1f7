// Starts programs with Node's own spawn, which works everywhere. Linux uses the faster `nativeSpawner`.
import { spawn } from "node:child_process";
import { errorCode } from "../../util/errors.js";
import { feedStdin, type Spawner } from "./spawn.js";

export const nodeSpawner: Spawner = (inherited) => (launch, events) => {
  const { program, argv, cwd, env, stdin, stdinRest, mergesOutput } = launch;
  const child = spawn(program, argv.slice(1), {
    argv0: argv[0],
    cwd,
    env: { ...inherited, ...env },
    detached: true,
    stdio: [stdin === undefined ? "ignore" : "pipe", "pipe", "pipe"],
  });
  // The program need not read its stdin.
  child.stdin?.on("error", () => {});
  if (child.stdin && stdinRest) feedStdin(child.stdin, stdin ?? "", stdinRest);
  else child.stdin?.end(stdin);
  child.stdout?.on("data", (bytes) => events.data(mergesOutput ? "stderr" : "stdout", bytes));
  child.stderr?.on("data", (bytes) => events.data("stderr", bytes));
  if (child.pid === undefined) {
    child.on("error", (error) => {
      events.exited({ unstarted: { code: errorCode(error), message: error.message } });
      events.drained();
    });
  } else {
    child.on("exit", (status, signal) => events.exited(signal ? { signal } : { status: status ?? 0 }));
    child.on("close", () => events.drained());
  }
  return { pid: child.pid, outputs: () => [child.stdout, child.stderr].filter((stream) => stream != null) };
};
