import { spawn } from "node:child_process";
import { once } from "node:events";
import { findNatsServer, installNatsServer } from "../scripts/nats-server.mjs";

/** One server on loopback, with its default settings. */
export async function startNats(folder) {
  await installNatsServer();
  const args = ["--jetstream", "--store_dir", folder, "--addr", "127.0.0.1", "--port", "-1"];
  const child = spawn(findNatsServer() ?? "nats-server", args, { stdio: ["ignore", "ignore", "pipe"] });
  const url = await new Promise((resolve, reject) => {
    let log = "";
    child.on("error", reject).on("exit", () => reject(new Error(`nats-server ended:\n${log}`)));
    child.stderr.on("data", (text) => {
      log += text;
      if (log.includes("Server is ready")) resolve(`nats://${/client connections on (\S+)/.exec(log)[1]}`);
    });
  });
  return { url, stop: () => child.kill() && once(child, "exit") };
}
