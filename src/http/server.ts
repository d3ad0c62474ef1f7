import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { limits } from "../core/limits.js";
import type { AppContext } from "../features/context.js";
import { errorCode, messageOf, UsageError, UserError } from "../util/errors.js";
import { formatAddress } from "./address.js";
import { type AppSettings, buildApp } from "./app.js";
import { EventStreams } from "./events.js";
import { problemFor } from "./problems.js";

export interface WebServer {
  readonly url: string;
  close(): Promise<void>;
}

export class AddressTakenError extends UserError {}

const idleTimeoutMs = 120_000;

/**
 * The header limit. A query may contain all of a run's variables, and percent-encoding makes a character up to nine.
 */
const maxHeaderSize = 16_384 + 9 * limits.varsCharacters;

const listenErrors: Readonly<Record<string, string>> = {
  EADDRNOTAVAIL: "that is not an address of this machine",
  ENOTFOUND: "that name is not known",
  EAI_AGAIN: "that name is not known",
  EACCES: "this user may not use that port",
};

/** Serves the web UI and the API on a socket. @throws UserError if it cannot listen. */
export async function serveWeb(app: AppContext, settings: AppSettings): Promise<WebServer> {
  const { address } = settings;
  const shown = formatAddress(address);
  const streams = new EventStreams(app);
  const { fetch } = buildApp(app, streams, settings);
  const errorHandler = (): Response => problemFor(new UsageError("the request's Host or path is malformed"));
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false, errorHandler });
  const server = createServer({ headersTimeout: 20_000, requestTimeout: 60_000, maxHeaderSize }, listener);
  server.maxConnections = limits.connections;
  server.timeout = idleTimeoutMs;
  await once(server.listen(address), "listening").catch((error) => {
    const code = errorCode(error) ?? "";
    if (code === "EADDRINUSE")
      throw new AddressTakenError(`another program listens on ${shown}; --listen names another address`);
    throw new UserError(
      `cannot listen on ${shown}: ${listenErrors[code] ?? messageOf(error)}; --listen names another address`,
    );
  });
  const host = ["0.0.0.0", "::"].includes(address.host) ? "localhost" : address.host;
  return {
    url: `http://${formatAddress({ host, port: (server.address() as AddressInfo).port })}/`,
    async close() {
      streams.close();
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
