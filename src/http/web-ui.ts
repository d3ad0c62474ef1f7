// Serves the built web UI: its static files, and one HTML document for every view.
import { readdir, readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Context } from "hono";
import { getMimeType } from "hono/utils/mime";
import { quote } from "../util/text.js";
import { HttpError } from "./problems.js";
import type { Env } from "./route.js";

const documentFile = (): string => createRequire(import.meta.url).resolve("#page");

/** Serves a file that the static folder lists. Its name includes its hash, so it can be cached for ever. */
export async function staticFile(context: Context<Env>): Promise<Response> {
  const folder = join(dirname(documentFile()), "static");
  const name = context.req.param("name") ?? "";
  if (!(await readdir(folder)).includes(name))
    throw new HttpError(404, `the web UI has no file ${quote(name)}; reload the page`);
  return context.body(await readFile(join(folder, name)), 200, {
    "content-type": getMimeType(name) ?? "application/octet-stream",
    "cache-control": "public, max-age=31536000, immutable",
  });
}

/** Serves the HTML document. Its base URL is relative, so it works under a prefix that a proxy has removed. */
export async function htmlDocument(context: Context<Env>): Promise<Response> {
  const base = "../".repeat(context.req.path.split("/").length - 2) || "./";
  return context.html((await readFile(documentFile(), "utf8")).replace("<head>", `<head><base href="${base}">`));
}
