import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";

// One listener for each program.
process.setMaxListeners(0);

/** Starts a program that runs until it is stopped, or until this process ends. */
export function serve(program, args, options) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const kill = () => child.kill("SIGKILL");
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
  return {
    /** Resolves once it has printed the text so many times. */
    async says(text, times = 1) {
      while (log.split(text).length <= times) {
        if (isOver) throw new Error(`${program} ended:\n${log.slice(-4000)}`);
        await once(news, "more");
      }
    },
    stop: (signal = "SIGKILL") => child.kill(signal) && once(child, "exit"),
  };
}
