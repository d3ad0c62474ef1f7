import { Option } from "commander";
import { tokenRoles } from "../../core/records/deployment.js";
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
import { parsePublicUrl, signInUrl } from "../../http/address.js";
import { UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { formatDuration, formatTime, parseDuration } from "../../util/time/duration.js";
import { parseInstant } from "../../util/time/parse-instant.js";
import { defineCommand, storeUsage } from "../command.js";
import { type Column, printReport } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { withStore } from "../store.js";

const columns: Column<TokenStatus>[] = [
  "id",
  "name",
  "role",
  { title: "CREATED", cell: (row) => row.created_at },
  "by",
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

const create = defineCommand({
  summary: "Create a token and print it once",
  examples: ["dashboard", "deploys --role operator --expires 90d"],
  usage: () =>
    storeUsage()
      .argument("[name]", "who or what the token is for, as shown in the list of requests")
      .addOption(
        new Option("--role <role>", "a viewer can only read, and an operator can also make changes")
          .choices(tokenRoles)
          .default("viewer"),
      )
      .option("--expires <when>", "a duration from now, or a date or time in UTC (default: never)"),
  run(name, flags) {
    const expiresAtMs = flags.expires === undefined ? undefined : parseExpiry(flags.expires, Date.now());
    return withStore(
      flags,
      async (app) => {
        const created = await createToken(app, flags.role, name, expiresAtMs);
        // Nothing else goes to stdout, so that `$(…)` captures the token.
        if (flags.json) terminal.json(created);
        else terminal.print(created.token);
        const until = created.expires_at ? `, until ${created.expires_at}` : "";
        terminal.note(`that is the ${created.role} token ${created.name}${until}; it is not stored, so keep it now`);
      },
      { create: true },
    );
  },
});

const link = defineCommand({
  summary: "Print a single-use link that signs in to the web UI",
  examples: ["--url http://127.0.0.1:4747"],
  usage: () =>
    storeUsage()
      .argument("[token]", "the name or id of the token to sign in with (default: the owner's token)")
      .option("--url <url>", "the web UI's URL (default: that of a server on this store)", (text) =>
        parsePublicUrl(text, "--url"),
      ),
  run: (nameOrId, flags) =>
    withStore(flags, async (app) => {
      // Never guess the address: another user's server could listen there, and would receive the link.
      const page = flags.url?.href ?? (await findWebUrl(app));
      if (page === undefined)
        throw new UserError('no server of this store is known; start "freshet daemon" or "freshet web", or give --url');
      const token = nameOrId === undefined ? (await ensureOwnerToken(app)).token : await findToken(app, nameOrId);
      if (hasExpired(app.platform, token))
        throw new UserError(`the token ${token.name} has expired; "freshet token create" creates another`);
      const url = signInUrl(page, await createLink(app, token));
      const { name, role } = token;
      if (flags.json) terminal.json({ url, name, role, expires_at: formatTime(app.platform.clock.now() + linkMs) });
      else terminal.print(url);
      terminal.note(`that link signs in once, within ${formatDuration(linkMs)}, with the ${role} token ${name}`);
    }),
});

const list = defineCommand({
  summary: "List the tokens",
  examples: [""],
  usage: storeUsage,
  run: (flags) => withStore(flags, async (app) => printReport(flags, columns, await listTokens(app))),
});

const revoke = defineCommand({
  summary: "Revoke a token and end the sessions that use it",
  examples: ["dashboard"],
  usage: () => storeUsage().argument("<token>", "the token's name or id"),
  run: (nameOrId, flags) =>
    withStore(flags, async (app) => {
      const token = await revokeToken(app, nameOrId);
      if (flags.json) terminal.json({ ...token, revoked: true });
      else terminal.print(`${token.name}: revoked`);
      if (!(await hasLiveTokens(app)))
        terminal.note(
          'that was the last token, so the web UI and the API refuse everyone; "freshet token link" lets you in',
        );
    }),
});

export default { subcommands: { create, link, list, revoke } };
