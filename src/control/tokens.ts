// The API's tokens. A token is shown once, and only its hash is kept.
import { timingSafeEqual } from "node:crypto";
import { formatTime } from "../model/duration.js";
import { NotFoundError, UsageError, UserError } from "../model/errors.js";
import { randomId, sha256 } from "../model/ids.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { TokenRecord, TokenRole } from "../model/records.js";
import { quote } from "../model/text.js";
import type { Control } from "./control.js";
import { leaveReceipt } from "./verb.js";

/** This shape is the JSON of `token list`. */
export interface TokenStatus {
  readonly id: string;
  readonly name: string;
  readonly role: TokenRole;
  readonly created_at: string;
  readonly by: string;
}

const tokenShape = /^freshet_([0-9a-f]{8})_[0-9a-f]{64}$/;

const statusOf = (id: string, { name, role, created_at_ms, by }: TokenRecord): TokenStatus => ({
  id,
  name,
  role,
  created_at: formatTime(created_at_ms),
  by,
});

/** Oldest first. */
export async function listTokens({ records }: Control): Promise<TokenStatus[]> {
  const entries = await records.tokens.list({ pattern: patterns.tokens });
  entries.sort((a, b) => a.value.created_at_ms - b.value.created_at_ms);
  return entries.map(({ key, value }) => statusOf(lastName(key), value));
}

export async function hasTokens({ records }: Control): Promise<boolean> {
  return (await records.tokens.list({ pattern: patterns.tokens, limit: 1 })).length > 0;
}

/** Without a name, its id is its name. */
export async function createToken(
  control: Control,
  role: TokenRole,
  name?: string,
): Promise<TokenStatus & { readonly token: string }> {
  const { records, world } = control;
  if (name !== undefined && !/^[\p{L}\p{N}][\p{L}\p{N}_.@-]{0,63}$/u.test(name))
    throw new UsageError(`${quote(name)} is not a token's name: use up to 64 letters, digits and _ . @ -`);
  if ((await listTokens(control)).some((token) => token.name === name))
    throw new UserError(`there is a token named ${name} already; revoke it first, or choose another name`);
  for (;;) {
    const id = randomId(world.random).slice(0, 8);
    const token = `freshet_${id}_${Buffer.from(world.random(32)).toString("hex")}`;
    const record = { name: name ?? id, role, hash: sha256(token), created_at_ms: world.clock.now(), by: world.user };
    if ((await records.tokens.create(keys.token(id), record)) === "conflict") continue;
    await leaveReceipt(control, { kind: "create_token", token: record.name }, { kind: "applied" });
    return { ...statusOf(id, record), token };
  }
}

/** By its id, its name or the token itself. */
export async function revokeToken(control: Control, which: string): Promise<TokenStatus> {
  const wanted = tokenShape.exec(which)?.[1] ?? which;
  const tokens = await listTokens(control);
  const token = tokens.find(({ id }) => id === wanted) ?? tokens.find(({ name }) => name === wanted);
  if (!token) throw new NotFoundError(`there is no token ${quote(wanted)}; "freshet token list" shows them`);
  await control.records.tokens.delete(keys.token(token.id));
  await leaveReceipt(control, { kind: "revoke_token", token: token.name }, { kind: "applied" });
  return token;
}

/** Undefined for one that is malformed, unknown or revoked. */
export async function verifyToken({ records }: Control, token: string): Promise<TokenStatus | undefined> {
  const id = tokenShape.exec(token)?.[1];
  const record = id && (await records.tokens.get(keys.token(id)))?.value;
  if (!record) return undefined;
  return timingSafeEqual(Buffer.from(sha256(token)), Buffer.from(record.hash)) ? statusOf(id, record) : undefined;
}
