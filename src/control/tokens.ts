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

/** A token as `token list` prints it in JSON. */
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

/** The id of the token that freshet creates itself. It is fixed, so servers that start together create only one. */
export const ownerTokenId = "00000000";

type SecretKind = "token" | "link" | "session";

const prefixOf = (kind: SecretKind): string => (kind === "token" ? "freshet" : `freshet_${kind}`);

export const newId = ({ random }: World): string => randomId(random).slice(0, 8);

export const newSecret = ({ random }: World, kind: SecretKind, id: string): string =>
  `${prefixOf(kind)}_${id}_${Buffer.from(random(32)).toString("hex")}`;

/** Returns the id inside a secret of this kind, or undefined if the text is malformed. */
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

/** Returns all tokens, including expired ones, oldest first. */
export async function storedTokens({ records }: Control): Promise<Token[]> {
  const entries = await records.tokens.list({ pattern: patterns.tokens });
  entries.sort((a, b) => a.value.created_at_ms - b.value.created_at_ms);
  return entries.map(({ key, value }) => ({ ...value, id: lastName(key) }));
}

export const listTokens = async (control: Control): Promise<TokenStatus[]> =>
  (await storedTokens(control)).map((token) => statusOf(control.world, token));

export const hasLiveTokens = async (control: Control): Promise<boolean> =>
  (await storedTokens(control)).some((token) => !hasExpired(control.world, token));

/** Returns the token with this id, unless it is unknown, revoked or expired. */
export async function liveToken({ records, world }: Control, id: string): Promise<Token | undefined> {
  const record = (await records.tokens.get(keys.token(id)))?.value;
  return record && !hasExpired(world, record) ? { ...record, id } : undefined;
}

/** Creates a token, replacing an expired token of the same name. The name defaults to the id. */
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

/** Finds a token by its id, its name or its secret. @throws NotFoundError */
export async function findToken(control: Control, which: string): Promise<Token> {
  const tokens = await storedTokens(control);
  // An error must show only the id of a secret, even of one that was pasted incompletely.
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

/** Returns the token for a secret, unless it is malformed, unknown, revoked or expired. */
export async function verifyToken(control: Control, secret: string): Promise<Token | undefined> {
  const id = idIn("token", secret);
  const token = id === undefined ? undefined : await liveToken(control, id);
  return token && isHashOf(secret, token.hash) ? token : undefined;
}
