// Lets a server's owner sign in: ensures that a token exists, and prints a sign-in link.

import { ensureOwnerToken, ownerTokenFile } from "../../features/access/owner-token.js";
import { createLink, linkMs } from "../../features/access/sign-ins.js";
import { hasLiveTokens, liveToken, ownerTokenId, type Token } from "../../features/access/tokens.js";
import { recordWebUrl } from "../../features/access/web-urls.js";
import type { AppContext } from "../../features/context.js";
import { signInUrl } from "../../http/address.js";
import { processLocation } from "../../platform/processes.js";
import { UserError } from "../../util/errors.js";
import type { Logger } from "../../util/logger.js";
import { formatDuration } from "../../util/time/duration.js";
import { terminal } from "../output/terminal.js";

/** Ignores a refused write, since a server with read-only access can still serve users who have a token. */
function unlessRefused(error: unknown): undefined {
  if (!(error instanceof UserError)) throw error;
}

/** Returns the owner's token, creating it if needed. Returns undefined if users have created only their own tokens. */
export async function ensureToken(app: AppContext, log: Logger): Promise<Token | undefined> {
  try {
    if (!(await liveToken(app, ownerTokenId)) && (await hasLiveTokens(app))) return undefined;
    const { token, isNew, unsaved } = await ensureOwnerToken(app);
    const file = ownerTokenFile(app);
    const created = `made the operator's token ${token.name}`;
    if (unsaved) log("warn", "token_made", `${created}, which only links can use, since it cannot be kept: ${unsaved}`);
    else if (isNew) log("info", "token_made", `${created}, which is in ${file}`, { file });
    return token;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log("warn", "no_token", `cannot make a token (${error.message}); "freshet token create" makes one`);
    return undefined;
  }
}

export const announceWebUrl = (app: AppContext, url: string): Promise<void> =>
  recordWebUrl(app, { ...processLocation(), url }).catch(unlessRefused);

/** Prints a sign-in link. It bypasses the logger and goes only to a terminal, so that no log file keeps it. */
export async function printLink(app: AppContext, token: Token, url: string): Promise<void> {
  const secret = await createLink(app, token).catch(unlessRefused);
  if (secret === undefined) return;
  const validity = `It works once, within ${formatDuration(linkMs)}.`;
  terminal.printStderr(`\nOpen this link to sign in. ${validity}\n\n  ${signInUrl(url, secret)}\n`);
}
