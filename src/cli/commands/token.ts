import type { TokenRole } from "../../core/records/records.js";
import { ensureOwnerToken } from "../../features/access/owner-token.js";
import { createLink, linkMs } from "../../features/access/sign-ins.js";
import {
  createToken,
  findToken,
  hasExpired,
  hasLiveTokens,
  listTokens,
  revokeToken,
  type TokenStatus,
} from "../../features/access/tokens.js";
import { findWebUrl } from "../../features/access/web-urls.js";
import { signInUrl } from "../../http/address.js";
import { UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { formatDuration, formatTime, parseDuration } from "../../util/time/duration.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { type Column, printReport } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { type ExitCode, type StoreOptions, withStore } from "../store.js";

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
function parseExpiry(text: string, nowMs: number): number {
  const ms = parseDuration(text);
  const atMs = ms === undefined ? parseInstant(text, "UTC") : nowMs + ms;
  if (atMs !== undefined && atMs > nowMs) return Math.min(atMs, latestMs);
  throw new UsageError(`--expires cannot be ${quote(text)}; give a duration such as 30d, or a date or time to come`);
}

/** Creates a token and prints nothing else on stdout, so that `$(…)` captures it. */
export function createCommand(
  name: string | undefined,
  options: StoreOptions & { readonly role: TokenRole; readonly expires?: string },
): Promise<ExitCode> {
  const expiresAtMs = options.expires === undefined ? undefined : parseExpiry(options.expires, Date.now());
  return withStore(options, true, async (app) => {
    const created = await createToken(app, options.role, name, expiresAtMs);
    if (options.json) terminal.json(created);
    else terminal.print(created.token);
    const until = created.expires_at ? `, until ${created.expires_at}` : "";
    terminal.note(`that is the ${created.role} token ${created.name}${until}; it is not stored, so keep it now`);
    return 0;
  });
}

export function linkCommand(
  nameOrId: string | undefined,
  options: StoreOptions & { readonly url?: URL },
): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    // Never guess the address: another user's server could listen there, and would receive the link.
    const page = options.url?.href ?? (await findWebUrl(app));
    if (page === undefined)
      throw new UserError('no server of this store is known; start "freshet daemon" or "freshet web", or give --url');
    const token = nameOrId === undefined ? (await ensureOwnerToken(app)).token : await findToken(app, nameOrId);
    if (hasExpired(app.platform, token))
      throw new UserError(`the token ${token.name} has expired; "freshet token create" makes another`);
    const url = signInUrl(page, await createLink(app, token));
    const { name, role } = token;
    if (options.json) terminal.json({ url, name, role, expires_at: formatTime(app.platform.clock.now() + linkMs) });
    else terminal.print(url);
    terminal.note(`that link signs in once, within ${formatDuration(linkMs)}, with the ${role} token ${name}`);
    return 0;
  });
}

export function listCommand(options: StoreOptions): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    printReport(options, columns, await listTokens(app));
    return 0;
  });
}

export function revokeCommand(nameOrId: string, options: StoreOptions): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const token = await revokeToken(app, nameOrId);
    if (options.json) terminal.json({ ...token, revoked: true });
    else terminal.print(`${token.name}: revoked`);
    if (!(await hasLiveTokens(app)))
      terminal.note('that was the last, so the page and the API refuse everyone; "freshet token link" lets you in');
    return 0;
  });
}
