import { findPage } from "../../control/pages.js";
import { createLink, linkMs } from "../../control/sign-ins.js";
import {
  createToken,
  findToken,
  hasExpired,
  hasLiveTokens,
  listTokens,
  revokeToken,
  type TokenStatus,
} from "../../control/tokens.js";
import { signInUrl } from "../../http/address.js";
import { formatDuration, formatTime, parseDuration } from "../../model/duration.js";
import { UsageError, UserError } from "../../model/errors.js";
import { parseInstant } from "../../model/instants.js";
import type { TokenRole } from "../../model/records.js";
import { quote } from "../../model/text.js";
import { provideOwnerToken } from "../../runtime/owner-token.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport } from "../table.js";
import { terminal } from "../terminal.js";

const columns: Column<TokenStatus>[] = [
  { title: "ID", cell: (row) => row.id },
  { title: "NAME", cell: (row) => row.name },
  { title: "ROLE", cell: (row) => row.role },
  { title: "CREATED", cell: (row) => row.created_at },
  { title: "BY", cell: (row) => row.by },
  { title: "EXPIRES", cell: (row) => (row.expired ? `${row.expires_at} (expired)` : (row.expires_at ?? "never")) },
];

const latestMs = Date.UTC(9000, 0);

/** Parses `--expires`, a duration or a future time, into a timestamp. @throws UsageError */
function expiryOf(text: string, nowMs: number): number {
  const ms = parseDuration(text);
  const atMs = ms === undefined ? parseInstant(text, "UTC") : nowMs + ms;
  if (atMs !== undefined && atMs > nowMs) return Math.min(atMs, latestMs);
  throw new UsageError(`--expires cannot be ${quote(text)}; give a duration such as 30d, or a date or time to come`);
}

/** Creates a token and prints nothing else on stdout, so that `$(…)` captures it. */
export function createCommand(
  name: string | undefined,
  options: StoreOptions & { readonly role: TokenRole; readonly expires?: string },
): Promise<Exit> {
  const expiresAtMs = options.expires === undefined ? undefined : expiryOf(options.expires, Date.now());
  return withStore(options, true, async (control) => {
    const made = await createToken(control, options.role, name, expiresAtMs);
    if (options.json) terminal.json(made);
    else terminal.print(made.token);
    const until = made.expires_at ? `, until ${made.expires_at}` : "";
    terminal.note(`that is the ${made.role} token ${made.name}${until}; it is not stored, so keep it now`);
    return 0;
  });
}

export function linkCommand(which: string | undefined, options: StoreOptions & { readonly url?: URL }): Promise<Exit> {
  return withStore(options, false, async (control) => {
    // Never guess the address: another user's server could listen there, and would receive the link.
    const page = options.url?.href ?? (await findPage(control));
    if (page === undefined)
      throw new UserError('no server of this store is known; start "freshet daemon" or "freshet web", or give --url');
    const token = which === undefined ? (await provideOwnerToken(control)).token : await findToken(control, which);
    if (hasExpired(control.world, token))
      throw new UserError(`the token ${token.name} has expired; "freshet token create" makes another`);
    const url = signInUrl(page, await createLink(control, token));
    const { name, role } = token;
    if (options.json) terminal.json({ url, name, role, expires_at: formatTime(control.world.clock.now() + linkMs) });
    else terminal.print(url);
    terminal.note(`that link signs in once, within ${formatDuration(linkMs)}, with the ${role} token ${name}`);
    return 0;
  });
}

export function listCommand(options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    printReport(options, columns, await listTokens(control));
    return 0;
  });
}

export function revokeCommand(which: string, options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const token = await revokeToken(control, which);
    if (options.json) terminal.json({ ...token, revoked: true });
    else terminal.print(`${token.name}: revoked`);
    if (!(await hasLiveTokens(control)))
      terminal.note('that was the last, so the page and the API refuse everyone; "freshet token link" lets you in');
    return 0;
  });
}
