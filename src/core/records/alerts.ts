import type { Alert } from "../graph/alerts.js";

/** An event to alert about. Each delivery stores a copy, and webhooks get every field that `publicNotice` keeps. */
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
