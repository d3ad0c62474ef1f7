// Starts the web server, for `web`, `daemon` and `dev`.

import { Option } from "commander";
import { defaultAddress, parseAddress, parsePublicUrl } from "../../http/address.js";
import type { WebServer } from "../../http/server.js";
import { version } from "../../platform/version.js";
import { messageOf } from "../../util/errors.js";
import { type FlagsOf, storeUsage } from "../command.js";
import { describeUnhandled } from "../output/describe-error.js";
import { isJsonLog } from "./logger.js";
import type { ServiceContext } from "./service.js";

export const listenOption = () =>
  new Option(
    "--listen <host:port>",
    "the web server's address (default: FRESHET_LISTEN, else 127.0.0.1:4747)",
  ).argParser(parseAddress);

export const publicUrlOption = () =>
  new Option("--public-url <url>", "the web UI's URL behind a proxy or under another host name (repeatable)").argParser(
    (text, earlier: readonly URL[] = []) => [...earlier, parsePublicUrl(text)],
  );

export const webUsage = () => storeUsage().addOption(listenOption()).addOption(publicUrlOption());

const retryMs = 1000;

/**
 * Starts the web server, and returns a function that gives its URL. If a daemon was given no address and the default
 * one is taken, the daemon runs without a server until that address is free.
 */
export async function startWeb(
  flags: FlagsOf<typeof webUsage>,
  { app, log, problem, atEnd }: ServiceContext,
  schedules: boolean,
): Promise<() => string | undefined> {
  const { AddressTakenError, serveWeb } = await import("../../http/server.js");
  const { announceWebUrl, printLink, ensureToken } = await import("./sign-in.js");
  const { FRESHET_LISTEN } = process.env;
  const given = flags.listen ?? (FRESHET_LISTEN ? parseAddress(FRESHET_LISTEN) : undefined);
  const publicUrls = flags.publicUrl ?? [];
  const onBug = (error: unknown): void => log("error", "request_failed", describeUnhandled(error));
  let url: string | undefined;
  const listen = async (): Promise<WebServer> => {
    const server = await serveWeb(app, {
      address: given ?? defaultAddress,
      publicUrls,
      version,
      vitals: { schedules, problem },
      onBug,
    });
    ({ url } = server);
    const page = publicUrls[0]?.href ?? url;
    const token = await ensureToken(app, log);
    await announceWebUrl(app, page);
    const where = [...publicUrls, url].join(" and ");
    log("info", "listening", `the page is at ${where}; "freshet token link" gives a link that signs in`, { url });
    if (token && !isJsonLog(flags.json)) await printLink(app, token, page);
    return server;
  };

  let cancelRetry = (): void => {};
  let isOver = false;
  const retry = (): undefined => {
    if (isOver) return;
    cancelRetry = app.platform.clock.after(retryMs, () => {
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
