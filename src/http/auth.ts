// Authentication and the sign-in routes. Every request looks up its token, so a revocation applies at once on every
// server.
import type { Context } from "hono";
import * as z from "zod";
import { endSession, redeemLink, verifySession } from "../features/access/sign-ins.js";
import { type Token, verifyToken } from "../features/access/tokens.js";
import type { AppContext } from "../features/context.js";
import { present } from "../util/errors.js";
import { clearCookie, readCookie, setCookie } from "./cookie.js";
import { HttpError } from "./problems.js";
import { type Caller, type Env, type Route, route } from "./route.js";
import * as shapes from "./shapes.js";

const unauthorized = (message: string): HttpError =>
  new HttpError(401, message, { headers: { "www-authenticate": 'Bearer realm="freshet"' } });
const unknownToken = 'that token is not known, has expired or was revoked; "freshet token create" makes one';
const usedLink = 'that link has been used, or has expired; "freshet token link" gives another';
const noToken = 'this needs a token, in "Authorization: Bearer"; "freshet token create" makes one';

const verify = async (app: AppContext, secret: string): Promise<Token | undefined> =>
  (await verifyToken(app, secret)) ?? verifySession(app, secret);

export async function identify(context: Context<Env>, app: AppContext): Promise<Caller> {
  const bearer = /^bearer +(.*)$/i.exec(context.req.header("authorization") ?? "")?.[1]?.trim();
  const given =
    bearer === undefined ? readCookie(context, app.platform.clock.now()) : { secret: bearer, endsAtMs: Infinity };
  if (!given) throw unauthorized(noToken);
  const token = await verify(app, given.secret);
  if (!token) throw unauthorized(unknownToken);
  return { role: token.role, name: token.name, endsAtMs: Math.min(given.endsAtMs, token.expires_at_ms ?? Infinity) };
}

export function checkRole({ role, name }: Caller, needed: Route["role"]): void {
  if (needed === "operator" && role !== "operator")
    throw new HttpError(
      403,
      `the token ${name} may only view; "freshet token create --role operator" makes one that may do this`,
    );
}

const signIn = z
  .strictObject({
    token: z.string().optional(),
    link: z.string().optional().describe("What follows #sign-in= in a link, which this uses up"),
  })
  .refine(({ token, link }) => (token === undefined) !== (link === undefined), "give a token or a link");

export const sessionRoutes = (version: string): Route[] => [
  route(
    { id: "getSession", method: "get", path: "/session", summary: "Who the caller is", response: shapes.Session },
    async ({ caller }) => {
      const { role, name } = present(caller, "the caller of a viewer's route");
      return { role, name, version };
    },
  ),
  route(
    {
      id: "signIn",
      method: "post",
      path: "/session",
      summary: "Sign in, for a cookie. If this has a Freshet-Session-Key header, the cookie works only with the same",
      role: "anyone",
      body: signIn,
      response: shapes.Session,
    },
    async ({ context, app, body: { token, link } }) => {
      const secret = link === undefined ? token?.trim() : await redeemLink(app, link);
      const known = secret && (await verify(app, secret));
      if (!known) throw unauthorized(link === undefined ? unknownToken : usedLink);
      setCookie(context, secret, app.platform.clock.now());
      return { role: known.role, name: known.name, version };
    },
  ),
  route(
    {
      id: "signOut",
      method: "delete",
      path: "/session",
      summary: "Clear the cookie, and end a session that a link began",
      role: "anyone",
      response: "application/json",
    },
    async ({ context, app }) => {
      const cookie = readCookie(context, app.platform.clock.now());
      if (cookie) await endSession(app, cookie.secret);
      clearCookie(context);
      return context.json({});
    },
  ),
];
