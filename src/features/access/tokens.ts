// The API's tokens. A token is shown once, and the store keeps only its hash.
import { timingSafeEqual } from "node:crypto";
import type { Platform } from "../../core/platform.js";
import type { TokenRecord, TokenRole } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { randomId, sha256 } from "../../core/runs/ids.js";
import { NotFoundError, UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { recordRequest } from "../runs/operation.js";

/** A token as `token list` prints it in JSON. */
export interface TokenStatus {
  readonly id: string;
  readonly name: string;
  readonly role: TokenRole;
  readonly created_at: string;
  readonly by: string;
  readonly expires_at?: string;
  readonly expired?: true;
}

export interface Token extends TokenRecord {
  readonly id: string;
}

/** The id of the token that freshet creates itself. It is fixed, so servers that start together create only one. */
export const ownerTokenId = "00000000";

type SecretKind = "token" | "link" | "session";

const prefixOf = (kind: SecretKind): string => (kind === "token" ? "freshet" : `freshet_${kind}`);

export const newTokenId = ({ random }: Platform): string => randomId(random).slice(0, 8);

export const newSecret = ({ random }: Platform, kind: SecretKind, id: string): string =>
  `${prefixOf(kind)}_${id}_${Buffer.from(random(32)).toString("hex")}`;

/** Returns the id inside a secret of this kind, or undefined if the text is malformed. */
export const idInSecret = (kind: SecretKind, text: string): string | undefined =>
  new RegExp(`^${prefixOf(kind)}_([0-9a-f]{8})_[0-9a-f]{64}$`).exec(text)?.[1];

export const isHashOf = (secret: string, hash: string): boolean =>
  timingSafeEqual(Buffer.from(sha256(secret)), Buffer.from(hash));

export const hasExpired = ({ clock }: Platform, { expires_at_ms = Infinity }: Pick<Token, "expires_at_ms">): boolean =>
  expires_at_ms <= clock.now();

const statusOf = (platform: Platform, token: Token): TokenStatus => ({
  id: token.id,
  name: token.name,
  role: token.role,
  created_at: formatTime(token.created_at_ms),
  by: token.by,
  expires_at: token.expires_at_ms === undefined ? undefined : formatTime(token.expires_at_ms),
  expired: hasExpired(platform, token) || undefined,
});

/** Returns all tokens, including expired ones, oldest first. */
export async function storedTokens({ records }: AppContext): Promise<Token[]> {
  const entries = await records.tokens.list({ pattern: keyPatterns.tokens });
  entries.sort((a, b) => a.value.created_at_ms - b.value.created_at_ms);
  return entries.map(({ key, value }) => ({ ...value, id: lastKeyPart(key) }));
}

export const listTokens = async (app: AppContext): Promise<TokenStatus[]> =>
  (await storedTokens(app)).map((token) => statusOf(app.platform, token));

export const hasLiveTokens = async (app: AppContext): Promise<boolean> =>
  (await storedTokens(app)).some((token) => !hasExpired(app.platform, token));

/** Returns the token with this id, unless it is unknown, revoked or expired. */
export async function liveToken({ records, platform }: AppContext, id: string): Promise<Token | undefined> {
  const record = await records.tokens.read(storeKeys.token(id));
  return record && !hasExpired(platform, record) ? { ...record, id } : undefined;
}

/** Creates a token, replacing an expired token of the same name. The name defaults to the id. */
export async function createToken(
  app: AppContext,
  role: TokenRole,
  name?: string,
  expiresAtMs?: number,
): Promise<TokenStatus & { readonly token: string }> {
  const { records, platform } = app;
  if (name !== undefined && !/^[\p{L}\p{N}][\p{L}\p{N}_.@-]{0,63}$/u.test(name))
    throw new UsageError(`${quote(name)} is not a token's name: use up to 64 letters, digits and _ . @ -`);
  const sameName = (await storedTokens(app)).find((token) => token.name === name);
  if (sameName && !hasExpired(platform, sameName))
    throw new UserError(`there is a token named ${name} already; revoke it first, or choose another name`);
  if (sameName) await records.tokens.delete(storeKeys.token(sameName.id));
  for (;;) {
    const id = newTokenId(platform);
    const token = newSecret(platform, "token", id);
    const record = {
      name: name ?? id,
      role,
      secret_hash: sha256(token),
      created_at_ms: platform.clock.now(),
      by: platform.user,
      expires_at_ms: expiresAtMs,
    };
    if (id === ownerTokenId || (await records.tokens.create(storeKeys.token(id), record)) === "conflict") continue;
    await recordRequest(app, { kind: "create_token", token: record.name }, { kind: "applied" });
    return { ...statusOf(platform, { ...record, id }), token };
  }
}

/** Finds a token by its id, its name or its secret. @throws NotFoundError */
export async function findToken(app: AppContext, which: string): Promise<Token> {
  const tokens = await storedTokens(app);
  // An error must show only the id of a secret, even of one that was pasted incompletely.
  const wanted = /freshet_([0-9a-f]{8})_[0-9a-f]{32}/.exec(which)?.[1] ?? which;
  const token = tokens.find(({ id }) => id === wanted) ?? tokens.find(({ name }) => name === wanted);
  if (!token) throw new NotFoundError(`there is no token ${quote(wanted)}; "freshet token list" shows them`);
  return token;
}

export async function revokeToken(app: AppContext, which: string): Promise<TokenStatus> {
  const token = await findToken(app, which);
  await app.records.tokens.delete(storeKeys.token(token.id));
  await recordRequest(app, { kind: "revoke_token", token: token.name }, { kind: "applied" });
  return statusOf(app.platform, token);
}

/** Returns the token for a secret, unless it is malformed, unknown, revoked or expired. */
export async function verifyToken(app: AppContext, secret: string): Promise<Token | undefined> {
  const id = idInSecret("token", secret);
  const token = id === undefined ? undefined : await liveToken(app, id);
  return token && isHashOf(secret, token.secret_hash) ? token : undefined;
}
