// Sign-in links and sessions. A link works once, and signs in as a token whose secret its creator need not know. The
// link's record then becomes the session's.

import type { SignInRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { sha256 } from "../../core/runs/ids.js";
import { dayMs } from "../../util/time/zones.js";
import type { AppContext } from "../context.js";
import { hasExpired, idInSecret, isHashOf, liveToken, newSecret, newTokenId, type Token } from "./tokens.js";

export const linkMs = 15 * 60_000;
export const sessionMs = 30 * dayMs;

/** Returns the new link's secret. */
export async function createLink({ records, platform }: AppContext, token: Token): Promise<string> {
  for (;;) {
    const id = newTokenId(platform);
    const secret = newSecret(platform, "link", id);
    const record = {
      kind: "link",
      hash: sha256(secret),
      token: token.id,
      token_hash: token.secret_hash,
      expires_at_ms: platform.clock.now() + linkMs,
    } as const;
    if ((await records.signIns.create(storeKeys.signIn(id), record, { ttlMs: linkMs })) !== "conflict") return secret;
  }
}

async function findSignIn(app: AppContext, kind: SignInRecord["kind"], secret: string) {
  const id = idInSecret(kind, secret);
  if (id === undefined) return undefined;
  const entry = await app.records.signIns.get(storeKeys.signIn(id));
  if (entry?.value.kind !== kind || !isHashOf(secret, entry.value.hash) || hasExpired(app.platform, entry.value))
    return undefined;
  const token = await liveToken(app, entry.value.token);
  return token?.secret_hash === entry.value.token_hash ? { ...entry, id, token } : undefined;
}

/** Turns a link into a session, and returns the session's secret. Only one caller succeeds, on any server. */
export async function redeemLink(app: AppContext, secret: string): Promise<string | undefined> {
  const { records, platform } = app;
  const link = await findSignIn(app, "link", secret);
  if (!link) return undefined;
  const session = newSecret(platform, "session", link.id);
  const expires_at_ms = platform.clock.now() + sessionMs;
  const record = { ...link.value, kind: "session", hash: sha256(session), expires_at_ms } as const;
  const written = await records.signIns.update(link.key, record, link.revision, { ttlMs: sessionMs });
  return written === "conflict" ? undefined : session;
}

export const verifySession = async (app: AppContext, secret: string): Promise<Token | undefined> =>
  (await findSignIn(app, "session", secret))?.token;

export async function endSession(app: AppContext, secret: string): Promise<void> {
  const session = await findSignIn(app, "session", secret);
  if (session) await app.records.signIns.delete(session.key);
}
