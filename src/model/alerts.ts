// What a graph asks to be told, and the records that see to it.
import { UserError } from "./errors.js";
import type { Template } from "./template.js";
import type { Environment } from "./world.js";

export const alertEvents = ["failed", "recovered", "late"] as const;
export const alertFormats = ["slack", "json"] as const;

export interface Alert {
  readonly on: readonly (typeof alertEvents)[number][];
  /** Its only references are to the environment. */
  readonly url: Template;
  readonly format: (typeof alertFormats)[number];
}

/** Something that happened. It is stored in each of its deliveries. */
export interface Notice {
  /** The same for each process that notices it. */
  readonly id: string;
  readonly event: Alert["on"][number] | "test";
  readonly at_ms: number;
  readonly graph: string;
  readonly partition?: string | undefined;
  readonly node?: string | undefined;
  readonly asset?: string | undefined;
  readonly backfill?: string | undefined;
  readonly title: string;
  readonly cause: string;
  /** The blob that holds the log of the attempt that failed. */
  readonly log?: string | undefined;
  readonly owner?: string | undefined;
  readonly tags: readonly string[];
}

/** One notice on its way to one alert's address, which is not stored, since it is a secret. */
export interface DeliveryRecord {
  readonly notice: Notice;
  readonly definition: string;
  /** Its place among that definition's alerts. */
  readonly alert: number;
  readonly state: "pending" | "sent" | "abandoned";
  readonly attempts: number;
  /** When it is next due, or when it ended. */
  readonly at_ms: number;
  readonly error?: string | undefined;
}

/** A failure of a run, or the lateness of an asset, has been told and its recovery has not. */
export interface AlertedRecord {
  readonly notice: string;
}

export function isWebUrl(text: string): boolean {
  return /^https?:\/\//i.test(text) && URL.canParse(text);
}

/** @throws UserError, which does not show the address. */
export function addressOf({ url }: Alert, env: Environment): string {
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
