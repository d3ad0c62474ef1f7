import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { findNatsServer, installNatsServer } from "../scripts/nats-server.mjs";
import { freePorts } from "../scripts/ports.mjs";
import { serve } from "./serve.mjs";

/** Starts one server on loopback, with its default settings unless `syncs` is set. */
export async function startNats(folder, { syncs = false } = {}) {
  await installNatsServer();
  const [port, monitor] = await freePorts(2);
  const jetstream = `store_dir: ${JSON.stringify(folder)}${syncs ? ", sync_interval: always" : ""}`;
  writeFileSync(
    join(folder, "nats.conf"),
    `listen: 127.0.0.1:${port}\nhttp: 127.0.0.1:${monitor}\njetstream { ${jetstream} }\n`,
  );
  const server = serve(findNatsServer() ?? "nats-server", ["--config", join(folder, "nats.conf")]);
  await server.says("Server is ready");
  return {
    url: `nats://127.0.0.1:${port}`,
    pid: server.pid,
    stop: server.stop,
    counters: async () => (await fetch(`http://127.0.0.1:${monitor}/varz`)).json(),
  };
}
