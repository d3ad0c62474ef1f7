// The API's tokens. A token is shown once, and the store keeps only its hash.
import { timingSafeEqual } from "node:crypto";
import { formatTime } from "../model/duration.js";
import { NotFoundError, UsageError, UserError } from "../model/errors.js";
import { randomId, sha256 } from "../model/ids.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { TokenRecord, TokenRole } from "../model/records.js";
import { quote } from "../model/text.js";
import type { World } from "../model/world.js";
import type { Control } from "./control.js";
import { leaveReceipt } from "./verb.js";

/** This shape is the JSON of `token list`. */
export interface TokenStatus {
  readonly id: string;
  readonly name: string;
  readonly role: TokenRole;
  readonly created_at: string;
  readonly by: string;
  readonly expires_at?: string | undefined;
  readonly expired?: true | undefined;
}

export interface Token extends TokenRecord {
  readonly id: string;
}

/** The token that freshet makes by itself has a fixed id, so that servers which start together make only one. */
export const ownerTokenId = "00000000";

type SecretKind = "token" | "link" | "session";

const prefixOf = (kind: SecretKind): string => (kind === "token" ? "freshet" : `freshet_${kind}`);

export const newId = ({ random }: World): string => randomId(random).slice(0, 8);

export const newSecret = ({ random }: World, kind: SecretKind, id: string): string =>
  `${prefixOf(kind)}_${id}_${Buffer.from(random(32)).toString("hex")}`;

/** Undefined unless the text has the form of such a secret. */
export const idIn = (kind: SecretKind, text: string): string | undefined =>
  new RegExp(`^${prefixOf(kind)}_([0-9a-f]{8})_[0-9a-f]{64}$`).exec(text)?.[1];

export const isHashOf = (secret: string, hash: string): boolean =>
  timingSafeEqual(Buffer.from(sha256(secret)), Buffer.from(hash));

export const hasExpired = ({ clock }: World, { expires_at_ms = Infinity }: Pick<Token, "expires_at_ms">): boolean =>
  expires_at_ms <= clock.now();

const statusOf = (world: World, token: Token): TokenStatus => ({
  id: token.id,
  name: token.name,
  role: token.role,
  created_at: formatTime(token.created_at_ms),
  by: token.by,
  expires_at: token.expires_at_ms === undefined ? undefined : formatTime(token.expires_at_ms),
  expired: hasExpired(world, token) || undefined,
});

/** Oldest first, with those that have expired. */
export async function storedTokens({ records }: Control): Promise<Token[]> {
  const entries = await records.tokens.list({ pattern: patterns.tokens });
  entries.sort((a, b) => a.value.created_at_ms - b.value.created_at_ms);
  return entries.map(({ key, value }) => ({ ...value, id: lastName(key) }));
}

export const listTokens = async (control: Control): Promise<TokenStatus[]> =>
  (await storedTokens(control)).map((token) => statusOf(control.world, token));

export const hasLiveTokens = async (control: Control): Promise<boolean> =>
  (await storedTokens(control)).some((token) => !hasExpired(control.world, token));

/** Undefined for one that is unknown, revoked or expired. */
export async function liveToken({ records, world }: Control, id: string): Promise<Token | undefined> {
  const record = (await records.tokens.get(keys.token(id)))?.value;
  return record && !hasExpired(world, record) ? { ...record, id } : undefined;
}

/** Without a name, its id is its name. It takes the place of an expired one of that name. */
export async function createToken(
  control: Control,
  role: TokenRole,
  name?: string,
  expiresAtMs?: number,
): Promise<TokenStatus & { readonly token: string }> {
  const { records, world } = control;
  if (name !== undefined && !/^[\p{L}\p{N}][\p{L}\p{N}_.@-]{0,63}$/u.test(name))
    throw new UsageError(`${quote(name)} is not a token's name: use up to 64 letters, digits and _ . @ -`);
  const namesake = (await storedTokens(control)).find((token) => token.name === name);
  if (namesake && !hasExpired(world, namesake))
    throw new UserError(`there is a token named ${name} already; revoke it first, or choose another name`);
  if (namesake) await records.tokens.delete(keys.token(namesake.id));
  for (;;) {
    const id = newId(world);
    const token = newSecret(world, "token", id);
    const record = {
      name: name ?? id,
      role,
      hash: sha256(token),
      created_at_ms: world.clock.now(),
      by: world.user,
      expires_at_ms: expiresAtMs,
    };
    if (id === ownerTokenId || (await records.tokens.create(keys.token(id), record)) === "conflict") continue;
    await leaveReceipt(control, { kind: "create_token", token: record.name }, { kind: "applied" });
    return { ...statusOf(world, { ...record, id }), token };
  }
}

/** By its id, its name or the token itself. @throws NotFoundError */
export async function findToken(control: Control, which: string): Promise<Token> {
  const tokens = await storedTokens(control);
  // Of a token, even one that was pasted badly, an error shows only the id.
  const wanted = /freshet_([0-9a-f]{8})_[0-9a-f]{32}/.exec(which)?.[1] ?? which;
  const token = tokens.find(({ id }) => id === wanted) ?? tokens.find(({ name }) => name === wanted);
  if (!token) throw new NotFoundError(`there is no token ${quote(wanted)}; "freshet token list" shows them`);
  return token;
}

export async function revokeToken(control: Control, which: string): Promise<TokenStatus> {
  const token = await findToken(control, which);
  await control.records.tokens.delete(keys.token(token.id));
  await leaveReceipt(control, { kind: "revoke_token", token: token.name }, { kind: "applied" });
  return statusOf(control.world, token);
}

/** Undefined for one that is malformed, unknown, revoked or expired. */
export async function verifyToken(control: Control, secret: string): Promise<Token | undefined> {
  const id = idIn("token", secret);
  const token = id === undefined ? undefined : await liveToken(control, id);
  return token && isHashOf(secret, token.hash) ? token : undefined;
}
