// Runs the built daemon and its web UI on a store in a folder.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const command = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));

/** Starts the daemon, calls `use` with clients for it, and stops it. `onLine` receives each line of its log. */
export async function withWebUi(cwd, use, { flags = [], nodeFlags = [], onLine } = {}) {
  const options = { cwd, env: { PATH: process.env.PATH, HOME: cwd, FRESHET_STORE: `${cwd}/.freshet` } };
  const freshet = (line) =>
    execFileSync(process.execPath, [command, ...line.split(" ")], { ...options, encoding: "utf8", stdio: "pipe" });
  const daemon = spawn(
    process.execPath,
    [...nodeFlags, command, "daemon", "--listen", "127.0.0.1:0", "--concurrency", "16", ...flags],
    options,
  );
  const ended = once(daemon, "exit");
  try {
    const url = await new Promise((resolve, reject) => {
      createInterface(daemon.stderr).on("line", (line) => {
        onLine?.(line);
        if (line.includes('"listening"')) resolve(JSON.parse(line).url);
      });
      ended.then(() => reject(new Error("the daemon did not start")));
    });
    const token = readFileSync(`${cwd}/.freshet/token`, "utf8").trim();
    const headers = { authorization: `Bearer ${token}` };
    const signIn = (page) => page.request.post(`${url}api/v1/session`, { data: { token } });
    const api = async (path) => (await fetch(`${url}api/v1${path}`, { headers })).json();
    const until = async (path, holds) => {
      for (const deadline = Date.now() + 300_000; !holds(await api(path)); await sleep(100))
        if (Date.now() > deadline) throw new Error(`this never held of ${path}: ${holds}`);
    };
    return await use({ url, headers, signIn, freshet, api, until, daemon });
  } finally {
    daemon.kill("SIGINT");
    await ended;
  }
}
