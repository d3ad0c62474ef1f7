// Runs the command, or a daemon, on a store in a folder.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const command = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));

const optionsIn = (folder) => ({
  cwd: folder,
  env: { PATH: process.env.PATH, FRESHET_STORE: "store", FRESHET_LISTEN: "127.0.0.1:0" },
});
export const freshet = (folder, ...args) =>
  execFileSync(process.execPath, [command, ...args], {
    ...optionsIn(folder),
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 1e9,
  });

/** Runs a daemon while `use` runs. `use` gets the process, and a function that waits for events in its log. */
export async function withDaemon(folder, use, nodeFlags = []) {
  const child = spawn(process.execPath, [...nodeFlags, command, "daemon"], optionsIn(folder));
  const [seen, waiters] = [new Map(), new Map()];
  createInterface({ input: child.stderr }).on("line", (line) => {
    const { event } = JSON.parse(line);
    seen.set(event, (seen.get(event) ?? 0) + 1);
    waiters.get(`${event} ${seen.get(event)}`)?.();
  });
  const died = once(child, "exit");
  const logs = (event, times = 1) =>
    seen.get(event) >= times ||
    Promise.race([
      new Promise((resolve) => waiters.set(`${event} ${times}`, resolve)),
      died.then(() => Promise.reject(new Error("the daemon ended"))),
    ]);
  try {
    return await use(child, logs);
  } finally {
    child.kill("SIGTERM");
    await died;
  }
}
