// Starts the web server, for `web`, `daemon` and `dev`.
import { type Address, defaultAddress, parseAddress } from "../../http/address.js";
import type { WebServer } from "../../http/server.js";
import { messageOf } from "../../model/errors.js";
import { version } from "../../system/version.js";
import { accountOf } from "../mishaps.js";
import type { Exit } from "../session.js";
import { isJsonLog } from "./journal.js";
import { runService, type ServiceFlags, type Surroundings } from "./service.js";

export interface WebFlags {
  readonly json?: boolean | undefined;
  readonly listen?: Address;
  readonly publicUrl?: readonly URL[];
}

const retryMs = 1000;

/**
 * Starts the web server, and returns a function that gives its URL. If a daemon was given no address and the default
 * one is taken, the daemon runs without a server until that address is free.
 */
export async function startWeb(
  flags: WebFlags,
  { control, log, trouble, atEnd }: Surroundings,
  schedules: boolean,
): Promise<() => string | undefined> {
  const { AddressTakenError, serveWeb } = await import("../../http/server.js");
  const { announcePage, printLink, provideToken } = await import("./welcome.js");
  const { FRESHET_LISTEN } = process.env;
  const given = flags.listen ?? (FRESHET_LISTEN ? parseAddress(FRESHET_LISTEN) : undefined);
  const publicUrls = flags.publicUrl ?? [];
  const onBug = (error: unknown): void => log("error", "request_failed", accountOf(error));
  let url: string | undefined;
  const listen = async (): Promise<WebServer> => {
    const server = await serveWeb(control, {
      address: given ?? defaultAddress,
      publicUrls,
      version,
      vitals: { schedules, trouble },
      onBug,
    });
    ({ url } = server);
    const page = publicUrls[0]?.href ?? url;
    const token = await provideToken(control, log);
    await announcePage(control, page);
    const where = [...publicUrls, url].join(" and ");
    log("info", "listening", `the page is at ${where}; "freshet token link" gives a link that signs in`, { url });
    if (token && !isJsonLog(flags.json)) await printLink(control, token, page);
    return server;
  };

  let cancelRetry = (): void => {};
  let isOver = false;
  const retry = (): undefined => {
    if (isOver) return;
    cancelRetry = control.world.clock.after(retryMs, () => {
      serving = listen().catch(retry);
    });
  };
  let serving: Promise<WebServer | undefined> = listen().catch((error) => {
    if (given || !schedules || !(error instanceof AddressTakenError)) throw error;
    log("warn", "not_listening", `no page for now: ${messageOf(error)}`);
    return retry();
  });
  await serving;
  atEnd(async () => {
    isOver = true;
    cancelRetry();
    await (await serving)?.close();
  });
  return () => url;
}

export function webCommand(flags: WebFlags & Omit<ServiceFlags, "grace">): Promise<Exit> {
  return runService({ ...flags, grace: 0, runsNothing: true }, async (surroundings) => {
    await startWeb(flags, surroundings, false);
    return undefined;
  });
}
