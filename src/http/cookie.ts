// The session cookie. Browsers send a host's cookies to all of its ports, where another user may be listening. So the
// cookie is encrypted with a key that the web UI keeps in its own origin's storage and sends in a header. The server
// stores nothing, so every server of a store can read the cookie, even a read-only one.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import type { Context } from "hono";
import { getCookie } from "hono/cookie";
import { serialize } from "hono/utils/cookie";
import { sessionMs } from "../features/access/sign-ins.js";
import type { Env } from "./route.js";

export interface CookieContent {
  /** A token, or the secret of a session that began with a sign-in link. */
  readonly secret: string;
  readonly endsAtMs: number;
}

const cipher = "aes-256-gcm";
const [ivBytes, tagBytes] = [12, 16];

/** Returns the cookie's name, which includes the port because two daemons may share a host. */
const nameOf = (context: Context<Env>): string => `freshet_${new URL(context.req.url).port}`;

/** Derives the encryption key from the request. A program with its own cookie jar may omit the header. */
const keyOf = (context: Context<Env>): Buffer =>
  createHash("sha256")
    .update(context.req.header("freshet-session-key") ?? "")
    .digest();

/** Sets the cookie without a Path, so that browsers send it only to this API, under any proxy's prefix. */
function write(context: Context<Env>, value: string, maxAge: number): void {
  const secure = context.req.header("origin")?.startsWith("https:") ?? false;
  const options = { httpOnly: true, sameSite: "Strict", secure, maxAge } as const;
  context.header("set-cookie", serialize(nameOf(context), value, options));
}

export function setCookie(context: Context<Env>, secret: string, nowMs: number): void {
  const iv = randomBytes(ivBytes);
  const encryption = createCipheriv(cipher, keyOf(context), iv);
  const content: CookieContent = { secret, endsAtMs: nowMs + sessionMs };
  const body = Buffer.concat([encryption.update(JSON.stringify(content)), encryption.final()]);
  write(context, Buffer.concat([iv, encryption.getAuthTag(), body]).toString("base64url"), sessionMs / 1000);
}

export const clearCookie = (context: Context<Env>): void => write(context, "", 0);

/** Decrypts the cookie. Returns undefined if it is absent, has expired or does not match the request's key. */
export function readCookie(context: Context<Env>, nowMs: number): CookieContent | undefined {
  const bytes = Buffer.from(getCookie(context, nameOf(context)) ?? "", "base64url");
  try {
    const decryption = createDecipheriv(cipher, keyOf(context), bytes.subarray(0, ivBytes), {
      authTagLength: tagBytes,
    });
    decryption.setAuthTag(bytes.subarray(ivBytes, ivBytes + tagBytes));
    const text = Buffer.concat([decryption.update(bytes.subarray(ivBytes + tagBytes)), decryption.final()]).toString();
    const { secret, endsAtMs } = JSON.parse(text);
    return typeof secret === "string" && typeof endsAtMs === "number" && endsAtMs > nowMs
      ? { secret, endsAtMs }
      : undefined;
  } catch {
    return undefined;
  }
}
