// BullMQ and a Redis that syncs every write, installed into .cache/ when first needed.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram, installWithConda } from "../scripts/programs.mjs";

export const peers = fileURLToPath(new URL("../.cache/peers", import.meta.url));
export const version = "6.9.0";

function install() {
  mkdirSync(peers, { recursive: true });
  if (!existsSync(join(peers, "node_modules/bullmq"))) {
    const args = ["install", "--prefix", peers, "--no-audit", "--no-fund", `bullmq@${version}`, "ioredis@6.2.0"];
    execFileSync("npm", args, { stdio: ["ignore", 2, 2] });
  }
  const find = () => findProgram("redis-server", join(peers, "redis/bin"));
  if (!find()) installWithConda("redis-server=8.8.0", join(peers, "redis"));
  if (!find()) throw new Error("this part of the benchmark needs redis-server on PATH, or micromamba to install it");
  return find();
}

/** A new server with an empty folder, on loopback. */
export async function startRedis(folder) {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const args = [
    "--bind",
    "127.0.0.1",
    "--port",
    port,
    "--dir",
    folder,
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
  ];
  const child = spawn(install(), args, { stdio: ["ignore", "pipe", "inherit"] });
  await new Promise((resolve, reject) => {
    let log = "";
    child.on("error", reject).on("exit", () => reject(new Error(`redis-server ended:\n${log}`)));
    child.stdout.on("data", (text) => {
      log += text;
      if (log.includes("Ready to accept connections")) resolve();
    });
  });
  return { port, stop: () => child.kill("SIGKILL") && once(child, "exit") };
}
