// Who is calling, and signing in. A browser keeps its token in a cookie, so that any server of the store knows it,
// a revocation holds at once, and nothing in the store could be turned into a session.
import type { Context } from "hono";
import { getCookie } from "hono/cookie";
import { serialize } from "hono/utils/cookie";
import * as z from "zod";
import type { Control } from "../control/control.js";
import { hasTokens, verifyToken } from "../control/tokens.js";
import { HttpError } from "./problems.js";
import { type Caller, type Env, type Route, route } from "./route.js";
import * as shapes from "./shapes.js";

const sessionSeconds = 30 * 86_400;

const unauthorized = (message: string): HttpError =>
  new HttpError(401, message, { headers: { "www-authenticate": 'Bearer realm="freshet"' } });
const unknownToken = 'that token is not known, or was revoked; "freshet token create" makes one';

/** Cookies ignore ports, and two daemons may share a host. */
const cookieName = (context: Context<Env>): string => `freshet_${new URL(context.req.url).port}`;

/** `isExposed`: others than this machine's users can reach the server, so it never goes without a token. */
export async function identify(context: Context<Env>, control: Control, isExposed: boolean): Promise<Caller> {
  const bearer = /^bearer +(.*)$/i.exec(context.req.header("authorization") ?? "")?.[1]?.trim();
  const token = bearer ?? getCookie(context, cookieName(context));
  const known = token && (await verifyToken(control, token));
  if (known) return known;
  if (bearer === undefined && !isExposed && !(await hasTokens(control))) return { role: "operator", name: undefined };
  throw unauthorized(
    token ? unknownToken : 'this needs a token, in "Authorization: Bearer"; "freshet token create" makes one',
  );
}

export function checkRole({ role, name }: Caller, needed: Route["role"]): void {
  if (needed === "operator" && role !== "operator")
    throw new HttpError(
      403,
      `the token ${name} may only view; "freshet token create --role operator" makes one that may do this`,
    );
}

/** It has no Path, so a browser sends it to this API alone, under whatever prefix a proxy gives that. */
function setSession(context: Context<Env>, token: string, maxAge: number): void {
  const secure = context.req.header("origin")?.startsWith("https:") ?? false;
  context.header(
    "set-cookie",
    serialize(cookieName(context), token, { httpOnly: true, sameSite: "Strict", secure, maxAge }),
  );
}

export const sessionRoutes = (version: string): Route[] => [
  route(
    { id: "getSession", method: "get", path: "/session", summary: "Who the caller is", answer: shapes.Session },
    async ({ caller }) => ({ role: caller?.role ?? "viewer", name: caller?.name, version }),
  ),
  route(
    {
      id: "signIn",
      method: "post",
      path: "/session",
      summary: "Put a token into a cookie",
      role: "anyone",
      body: z.strictObject({ token: z.string() }),
      answer: shapes.Session,
    },
    async ({ context, control, body }) => {
      const token = body.token.trim();
      const known = await verifyToken(control, token);
      if (!known) throw unauthorized(unknownToken);
      setSession(context, token, sessionSeconds);
      return { role: known.role, name: known.name, version };
    },
  ),
  route(
    {
      id: "signOut",
      method: "delete",
      path: "/session",
      summary: "Clear the cookie",
      role: "anyone",
      answer: "application/json",
    },
    async ({ context }) => {
      setSession(context, "", 0);
      return context.json({});
    },
  ),
];
