// The built page. Any path that is not a file's is a view's, and gets the one document.
import { readdir, readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Context } from "hono";
import { getMimeType } from "hono/utils/mime";
import { quote } from "../model/text.js";
import { HttpError } from "./problems.js";
import type { Env } from "./route.js";

const documentFile = (): string => createRequire(import.meta.url).resolve("#page");

/** Only a name that the folder lists is read. Each holds a hash of its content. */
export async function staticFile(context: Context<Env>): Promise<Response> {
  const folder = join(dirname(documentFile()), "static");
  const name = context.req.param("name") ?? "";
  if (!(await readdir(folder)).includes(name))
    throw new HttpError(404, `the page has no file ${quote(name)}; reload it`);
  return context.body(await readFile(join(folder, name)), 200, {
    "content-type": getMimeType(name) ?? "application/octet-stream",
    "cache-control": "public, max-age=31536000, immutable",
  });
}

/** Its base is relative, so it needs no word of a prefix that a proxy has taken off. */
export async function pageDocument(context: Context<Env>): Promise<Response> {
  const base = "../".repeat(context.req.path.split("/").length - 2) || "./";
  return context.html((await readFile(documentFile(), "utf8")).replace("<head>", `<head><base href="${base}">`));
}
