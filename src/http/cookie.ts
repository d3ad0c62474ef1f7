// The cookie of a signed-in browser. Browsers send a host's cookies to all of its ports, where another user may be
// listening. So the cookie is encrypted with a key that the page keeps in storage of its own port, and sends in a header.
// The server keeps nothing, so any server of the store can read it, even one that may not write.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import type { Context } from "hono";
import { getCookie } from "hono/cookie";
import { serialize } from "hono/utils/cookie";
import { sessionMs } from "../control/sign-ins.js";
import type { Env } from "./route.js";

export interface Sealed {
  /** A token, or the secret of a session that a link began. */
  readonly secret: string;
  readonly endsAtMs: number;
}

const cipher = "aes-256-gcm";
const [ivBytes, tagBytes] = [12, 16];

/** Two daemons may share a host. */
const nameOf = (context: Context<Env>): string => `freshet_${new URL(context.req.url).port}`;

/** A program with a cookie jar of its own needs no key. */
const keyOf = (context: Context<Env>): Buffer =>
  createHash("sha256")
    .update(context.req.header("freshet-session-key") ?? "")
    .digest();

/** It has no Path, so a browser sends it to this API alone, under whatever prefix a proxy gives that. */
function write(context: Context<Env>, value: string, maxAge: number): void {
  const secure = context.req.header("origin")?.startsWith("https:") ?? false;
  const options = { httpOnly: true, sameSite: "Strict", secure, maxAge } as const;
  context.header("set-cookie", serialize(nameOf(context), value, options));
}

export function setCookie(context: Context<Env>, secret: string, nowMs: number): void {
  const iv = randomBytes(ivBytes);
  const sealing = createCipheriv(cipher, keyOf(context), iv);
  const sealed: Sealed = { secret, endsAtMs: nowMs + sessionMs };
  const body = Buffer.concat([sealing.update(JSON.stringify(sealed)), sealing.final()]);
  write(context, Buffer.concat([iv, sealing.getAuthTag(), body]).toString("base64url"), sessionMs / 1000);
}

export const clearCookie = (context: Context<Env>): void => write(context, "", 0);

/** Undefined for one that is absent, has ended, or does not go with the request's key. */
export function readCookie(context: Context<Env>, nowMs: number): Sealed | undefined {
  const bytes = Buffer.from(getCookie(context, nameOf(context)) ?? "", "base64url");
  try {
    const opening = createDecipheriv(cipher, keyOf(context), bytes.subarray(0, ivBytes), { authTagLength: tagBytes });
    opening.setAuthTag(bytes.subarray(ivBytes, ivBytes + tagBytes));
    const text = Buffer.concat([opening.update(bytes.subarray(ivBytes + tagBytes)), opening.final()]).toString();
    const { secret, endsAtMs } = JSON.parse(text);
    return typeof secret === "string" && typeof endsAtMs === "number" && endsAtMs > nowMs
      ? { secret, endsAtMs }
      : undefined;
  } catch {
    return undefined;
  }
}
