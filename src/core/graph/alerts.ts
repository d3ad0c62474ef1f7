// A graph's alert settings, and the stored records of alerts.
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

/** An event to alert about. A copy is stored in each of its deliveries. */
export interface Notice {
  /** An id derived from the event, so that every process that notices the event computes the same one. */
  readonly id: string;
  readonly event: Alert["on"][number] | "test";
  readonly at_ms: number;
  readonly graph: string;
  readonly partition?: string;
  readonly node?: string;
  readonly asset?: string;
  readonly backfill?: string;
  readonly title: string;
  readonly cause: string;
  /** The blob that holds the log of the attempt that failed. */
  readonly log?: string;
  readonly owner?: string;
  readonly tags: readonly string[];
}

/** The delivery of one notice to one alert's URL. The URL is a secret, so it is not stored. */
export interface DeliveryRecord {
  readonly notice: Notice;
  readonly definition: string;
  /** The alert's index among the alerts of that definition. */
  readonly alert: number;
  readonly state: "pending" | "sent" | "abandoned";
  readonly attempts: number;
  /** The time of the next attempt, or the time when the delivery ended. */
  readonly at_ms: number;
  readonly error?: string;
}

/** Records that a failed run or a late asset has been reported, and its recovery has not. */
export interface AlertedRecord {
  readonly notice: string;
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
