// BullMQ, and a Redis that syncs every write.
import { freePorts } from "../scripts/ports.mjs";
import { installPackages, installProgram } from "./peers.mjs";
import { serve } from "./serve.mjs";

export const version = "6.9.0";

/** A new server with an empty folder, on loopback. */
export async function startRedis(folder) {
  installPackages(`bullmq@${version}`, "ioredis@6.2.0");
  const [port] = await freePorts(1);
  const args = [
    "--port",
    port,
    "--dir",
    folder,
    ..."--bind 127.0.0.1 --appendonly yes --appendfsync always".split(" "),
  ];
  const { says, stop } = serve(installProgram("redis-server", "redis-server=8.8.0", "redis"), args);
  await says("Ready to accept connections");
  return { port, stop };
}
