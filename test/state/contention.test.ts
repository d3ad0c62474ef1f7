// @module-tag slow
import { test } from "vitest";
import { hasNats, natsServer } from "../support/nats.js";
import { scratchFolder } from "../support/project.js";
import { contend } from "./contention.js";

test("on SQLite, while the processes are killed", () =>
  contend(scratchFolder(), 12, (processes, kill) => processes[kill % processes.length]?.kill("SIGKILL")));

test.runIf(hasNats)("on NATS, while the server is killed", { tags: "servers" }, async () => {
  const server = await natsServer();
  await contend(server.url, 6, (_, kill) => server.restart(kill % 3 ? "SIGKILL" : "SIGTERM"));
});
