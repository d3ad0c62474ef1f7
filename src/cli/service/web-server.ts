import { Option } from "commander";
import { ensureOwnerToken, ownerTokenFile } from "../../features/access/owner-token.js";
import { createLink, linkMs } from "../../features/access/sign-ins.js";
import { hasLiveTokens, liveToken, ownerTokenId, type Token } from "../../features/access/tokens.js";
import { recordWebUrl } from "../../features/access/web-urls.js";
import type { AppContext } from "../../features/context.js";
import { defaultAddress, type ListenAddress, parseAddress, parsePublicUrl, signInUrl } from "../../http/address.js";
import type { WebServer } from "../../http/server.js";
import { processLocation } from "../../platform/processes.js";
import { version } from "../../platform/version.js";
import { ignoring, messageOf, UserError } from "../../util/errors.js";
import type { Logger } from "../../util/logger.js";
import { formatDuration } from "../../util/time/duration.js";
import { type FlagsOf, storeUsage } from "../command.js";
import { describeUnhandled } from "../output/describe-error.js";
import { terminal } from "../output/terminal.js";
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

function givenAddress({ listen }: FlagsOf<typeof webUsage>): ListenAddress | undefined {
  const { FRESHET_LISTEN } = process.env;
  return listen ?? (FRESHET_LISTEN ? parseAddress(FRESHET_LISTEN) : undefined);
}

export const webAddress = (flags: FlagsOf<typeof webUsage>): ListenAddress => givenAddress(flags) ?? defaultAddress;

const retryMs = 1000;

/** Ignores a refused write, since a server with read-only access can still serve users who have a token. */
const unlessRefused = ignoring(UserError);

/** Returns the owner's token, creating it if needed. Returns undefined if users have created only their own tokens. */
async function ensureToken(app: AppContext, log: Logger): Promise<Token | undefined> {
  try {
    if (!(await liveToken(app, ownerTokenId)) && (await hasLiveTokens(app))) return undefined;
    const { token, isNew, unsaved } = await ensureOwnerToken(app);
    const file = ownerTokenFile(app);
    const created = `created the operator token ${token.name}`;
    if (unsaved) log("warn", "token_made", `${created}, which only links can use, since it cannot be kept: ${unsaved}`);
    else if (isNew) log("info", "token_made", `${created}, which is in ${file}`, { file });
    return token;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log("warn", "no_token", `cannot create a token (${error.message}); "freshet token create" creates one`);
    return undefined;
  }
}

/** Prints a sign-in link. It bypasses the logger and goes only to a terminal, so that no log file keeps it. */
async function printLink(app: AppContext, token: Token, url: string): Promise<void> {
  const secret = await createLink(app, token).catch(unlessRefused);
  if (secret === undefined) return;
  const validity = `It works once, within ${formatDuration(linkMs)}.`;
  terminal.printStderr(`\nOpen this link to sign in. ${validity}\n\n  ${signInUrl(url, secret)}\n`);
}

/**
 * Starts the web server, and returns a getter of its URL. If a daemon was given no address and the default one is
 * taken, it runs without a server until that address is free.
 */
export async function startWeb(
  flags: FlagsOf<typeof webUsage>,
  { app, log, problem, closers }: ServiceContext,
  isDaemon: boolean,
): Promise<() => string | undefined> {
  const { AddressTakenError, serveWeb } = await import("../../http/server.js");
  const given = givenAddress(flags);
  const publicUrls = flags.publicUrl ?? [];
  const onBug = (error: unknown): void => log("error", "request_failed", describeUnhandled(error));
  let url: string | undefined;
  const listen = async (): Promise<WebServer> => {
    const server = await serveWeb(app, {
      address: given ?? defaultAddress,
      publicUrls,
      version,
      vitals: { schedules: isDaemon, problem },
      onBug,
    });
    ({ url } = server);
    const page = publicUrls[0]?.href ?? url;
    const token = await ensureToken(app, log);
    await recordWebUrl(app, { ...processLocation(), url: page }).catch(unlessRefused);
    const where = [...publicUrls, url].join(" and ");
    log("info", "listening", `the web UI is at ${where}; "freshet token link" gives a link that signs in`, { url });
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
    if (given || !isDaemon || !(error instanceof AddressTakenError)) throw error;
    log("warn", "not_listening", `no web UI for now: ${messageOf(error)}`);
    return retry();
  });
  await serving;
  closers.push(async () => {
    isOver = true;
    cancelRetry();
    await (await serving)?.close();
  });
  return () => url;
}
