// Sign-in links and sessions. A link works once, and signs in as a token whose secret its creator need not know. The
// link's record then becomes the session's.
import { sha256 } from "../model/ids.js";
import { keys } from "../model/keys.js";
import type { SignInRecord } from "../model/records.js";
import { dayMs } from "../model/zone.js";
import type { Control } from "./control.js";
import { hasExpired, idIn, isHashOf, liveToken, newId, newSecret, type Token } from "./tokens.js";

export const linkMs = 15 * 60_000;
export const sessionMs = 30 * dayMs;

/** Creates a sign-in link, and returns its secret. */
export async function createLink({ records, world }: Control, token: Token): Promise<string> {
  for (;;) {
    const id = newId(world);
    const secret = newSecret(world, "link", id);
    const record = {
      kind: "link",
      hash: sha256(secret),
      token: token.id,
      token_hash: token.hash,
      expires_at_ms: world.clock.now() + linkMs,
    } as const;
    if ((await records.signIns.create(keys.signIn(id), record, { ttlMs: linkMs })) !== "conflict") return secret;
  }
}

async function find(control: Control, kind: SignInRecord["kind"], secret: string) {
  const id = idIn(kind, secret);
  if (id === undefined) return undefined;
  const entry = await control.records.signIns.get(keys.signIn(id));
  if (entry?.value.kind !== kind || !isHashOf(secret, entry.value.hash) || hasExpired(control.world, entry.value))
    return undefined;
  const token = await liveToken(control, entry.value.token);
  return token?.hash === entry.value.token_hash ? { ...entry, id, token } : undefined;
}

/** Turns a link into a session, and returns the session's secret. Only one caller succeeds, on any server. */
export async function redeemLink(control: Control, secret: string): Promise<string | undefined> {
  const { records, world } = control;
  const link = await find(control, "link", secret);
  if (!link) return undefined;
  const session = newSecret(world, "session", link.id);
  const expires_at_ms = world.clock.now() + sessionMs;
  const record = { ...link.value, kind: "session", hash: sha256(session), expires_at_ms } as const;
  const written = await records.signIns.update(link.key, record, link.revision, { ttlMs: sessionMs });
  return written === "conflict" ? undefined : session;
}

export const verifySession = async (control: Control, secret: string): Promise<Token | undefined> =>
  (await find(control, "session", secret))?.token;

export async function endSession(control: Control, secret: string): Promise<void> {
  const session = await find(control, "session", secret);
  if (session) await control.records.signIns.delete(session.key);
}
