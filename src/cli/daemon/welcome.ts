// Lets a server's owner sign in: ensures that a token exists, and prints a sign-in link.
import type { Control } from "../../control/control.js";
import { notePage } from "../../control/pages.js";
import { createLink, linkMs } from "../../control/sign-ins.js";
import { hasLiveTokens, liveToken, ownerTokenId, type Token } from "../../control/tokens.js";
import type { Journal } from "../../daemon/journal.js";
import { signInUrl } from "../../http/address.js";
import { formatDuration } from "../../model/duration.js";
import { UserError } from "../../model/errors.js";
import { ownerTokenFile, provideOwnerToken } from "../../runtime/owner-token.js";
import { whereabouts } from "../../system/processes.js";
import { terminal } from "../terminal.js";

/** Ignores a refused write, since a server with read-only access can still serve users who have a token. */
function unlessRefused(error: unknown): undefined {
  if (!(error instanceof UserError)) throw error;
}

/** Returns the owner's token, creating it if needed. Returns undefined if users have created only their own tokens. */
export async function provideToken(control: Control, log: Journal): Promise<Token | undefined> {
  try {
    if (!(await liveToken(control, ownerTokenId)) && (await hasLiveTokens(control))) return undefined;
    const { token, isNew, unsaved } = await provideOwnerToken(control);
    const file = ownerTokenFile(control);
    const made = `made the operator's token ${token.name}`;
    if (unsaved) log("warn", "token_made", `${made}, which only links can use, since it cannot be kept: ${unsaved}`);
    else if (isNew) log("info", "token_made", `${made}, which is in ${file}`, { file });
    return token;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log("warn", "no_token", `cannot make a token (${error.message}); "freshet token create" makes one`);
    return undefined;
  }
}

export const announcePage = (control: Control, url: string): Promise<void> =>
  notePage(control, { ...whereabouts(), url }).catch(unlessRefused);

/** Prints a sign-in link. It bypasses the logger and goes only to a terminal, so that no log file keeps it. */
export async function printLink(control: Control, token: Token, url: string): Promise<void> {
  const secret = await createLink(control, token).catch(unlessRefused);
  if (secret === undefined) return;
  const terms = `It works once, within ${formatDuration(linkMs)}.`;
  terminal.aside(`\nOpen this link to sign in. ${terms}\n\n  ${signInUrl(url, secret)}\n`);
}
