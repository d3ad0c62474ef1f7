// What a service does while it waits for its store to be migrated: it says why, and answers health checks.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { formatAddress, type ListenAddress } from "../../http/address.js";
import type { Obstacle } from "../../migration/opener.js";
import type { Logger } from "../../util/logger.js";

export class Standby {
  private obstacle?: Obstacle;
  private server?: Server;

  constructor(
    private readonly log: Logger,
    /** Where the service will serve the web UI, if it will. */
    private readonly address: ListenAddress | undefined,
  ) {}

  readonly wait = async (obstacle: Obstacle): Promise<void> => {
    const { kind, message } = obstacle;
    if (message !== this.obstacle?.message) {
      if (kind === "empty") this.log("warn", "no_daemon", `waiting: ${message}`);
      else if (message) this.log(kind === "migrating" ? "info" : "warn", "standby", `standing by: ${message}`);
    }
    this.obstacle = obstacle;
    if (this.address && !this.server) await this.listen(this.address);
  };

  async close(): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (!server) return;
    server.close().closeAllConnections();
    await once(server, "close");
  }

  /** Is healthy while an older daemon schedules or the migration runs, so that a rollout goes on and nothing is killed. */
  private answer(path: string | undefined): [status: number, body: object] {
    const { kind, isScheduling: scheduling = false } = this.obstacle ?? {};
    if (path === "/healthz" && (scheduling || kind === "migrating")) return [200, { status: "ok", scheduling }];
    // The caller has no token, so the answer names nothing.
    const detail = "the store has an older format, and waits to be migrated; see this process's log";
    return [503, { type: "about:blank", title: "Service Unavailable", status: 503, detail }];
  }

  /** Listens if it can. The older daemon may still have the address, so a failure is only tried again later. */
  private async listen(address: ListenAddress): Promise<void> {
    const server = createServer((request, response) => {
      const [status, body] = this.answer(request.url?.split("?")[0]);
      response.writeHead(status, { "content-type": status === 200 ? "application/json" : "application/problem+json" });
      response.end(JSON.stringify(body));
    });
    if (!(await once(server.listen(address), "listening").catch(() => undefined))) return;
    this.server = server;
    const url = `http://${formatAddress({ ...address, port: (server.address() as AddressInfo).port })}/healthz`;
    this.log("info", "standby_listening", `until the store is migrated, only ${url} is served`, { url });
  }
}
