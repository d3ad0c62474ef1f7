import { UserError } from "../../util/errors.js";
import type { Environment } from "../platform.js";
import type { Template } from "../templates/parse.js";

export const alertEvents = ["failed", "recovered", "late"] as const;
export const alertFormats = ["slack", "json"] as const;

export interface Alert {
  readonly on: readonly (typeof alertEvents)[number][];
  /** The webhook's URL. The template may refer only to environment variables. */
  readonly url: Template;
  readonly format: (typeof alertFormats)[number];
}

export function isWebUrl(text: string): boolean {
  return /^https?:\/\//i.test(text) && URL.canParse(text);
}

/** Fills environment variables into an alert's URL. @throws UserError, which never shows the URL. */
export function alertUrl({ url }: Alert, env: Environment): string {
  const parts = url.map((part) => {
    if (typeof part === "string") return part;
    const name = part.source.kind === "env" ? part.source.name : part.text;
    const value = env[name]?.trim();
    if (!value) throw new UserError(`the variable ${name} is not set; set it for the process that sends alerts`);
    return value;
  });
  const address = parts.join("");
  if (isWebUrl(address)) return address;
  const written = url.map((part) => (typeof part === "string" ? "" : part.text)).filter(Boolean);
  throw new UserError(`with ${written.join(" and ")} filled in, its "url" does not start with http:// or https://`);
}
