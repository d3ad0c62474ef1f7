// Builds the message that a webhook receives: one notice, or a digest of several.
import type { Alert } from "../../core/graph/alerts.js";
import type { Notice } from "../../core/records/records.js";
import { shorten } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { noticeId } from "./notices.js";

export interface WebhookRequest {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

export type WebhookResult =
  | { readonly kind: "sent" }
  | { readonly kind: "refused"; readonly error: string }
  | { readonly kind: "retry"; readonly error: string; readonly afterMs?: number };

interface AlertContent {
  readonly notices: readonly [Notice, ...Notice[]];
  /** The last lines of the first notice's log. */
  readonly log: readonly string[];
  /** The URL of the web UI. */
  readonly page: string | undefined;
}

/** How many log lines an alert shows. With the next two limits, it fits Slack's 3,000 characters for a block. */
export const alertLogLines = 10;
const lineLength = 250;
const titlesMax = 10;

// biome-ignore lint/suspicious/noControlCharactersInRegex: colours and other control codes are what it removes.
const controls = /\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
const plain = (text: string, length: number): string => shorten(text.replace(controls, ""), length);

function pathOf({ graph, partition, node, asset, backfill }: Notice): string {
  if (asset) return `assets/${asset}`;
  if (partition) return `graphs/${graph}/runs/${encodeURIComponent(partition)}${node ? `/nodes/${node}` : ""}`;
  return backfill ? "backfills" : `graphs/${graph}`;
}

function publicNotice(
  notice: Notice,
  page: string | undefined,
): Omit<Notice, "at_ms" | "log"> & { at: string; link?: string } {
  const { at_ms, log: _, title, cause, ...rest } = notice;
  const link = page && `${page.replace(/\/*$/, "/")}${pathOf(notice)}`;
  return { ...rest, at: formatTime(at_ms), title: plain(title, lineLength), cause: plain(cause, 1000), link };
}

function jsonMessage({ notices, log, page }: AlertContent): ReturnType<typeof publicNotice> & { log: string[] } {
  const first = { ...publicNotice(notices[0], page), log: log.map((line) => plain(line, lineLength)) };
  if (notices.length === 1) return first;
  const counts = new Map<string, number>();
  for (const { event } of notices) counts.set(event, (counts.get(event) ?? 0) + 1);
  const digest = {
    ...first,
    id: noticeId(...notices.map(({ id }) => id)),
    title: `${notices.length} alerts of ${first.graph}: ${Array.from(counts, ([event, count]) => `${count} ${event}`).join(", ")}`,
    alerts: notices.map((notice) => publicNotice(notice, page)),
  };
  return digest;
}

const escaped = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Builds a Slack message. Task output goes only in rich text elements, where Slack ignores markup and mentions. */
function slackMessage(alert: AlertContent): object {
  const { title, cause, log, owner, tags, link } = jsonMessage(alert);
  const { notices } = alert;
  const listed = notices.length > 1 ? notices.slice(0, titlesMax).map((notice) => plain(notice.title, lineLength)) : [];
  const facts = [
    ...listed,
    notices.length > titlesMax && `and ${notices.length - titlesMax} more`,
    listed.length > 0 ? `The first: ${cause}` : cause,
    owner && `Owner: ${plain(owner, lineLength)}`,
    tags.length > 0 && `Tags: ${plain(tags.join(", "), lineLength)}`,
  ];
  const text = (words: string, more?: object): object => ({ type: "text", text: words, ...more });
  const block = (type: string, ...elements: object[]): object => ({
    type: "rich_text",
    elements: [{ type, elements }],
  });
  const blocks = [
    block("rich_text_section", text(title, { style: { bold: true } })),
    block("rich_text_section", text(shorten(facts.filter(Boolean).join("\n"), 3000) || "-")),
    log.join("") !== "" && block("rich_text_preformatted", text(log.join("\n"))),
    link && block("rich_text_section", { type: "link", url: link, text: "Open in freshet" }),
  ];
  // `text` is the notification, and all that a receiver without blocks shows. A title contains only names.
  return { text: escaped(title), mrkdwn: false, unfurl_links: false, blocks: blocks.filter(Boolean) };
}

export function alertRequest(url: string, format: Alert["format"], alert: AlertContent): WebhookRequest {
  const content = jsonMessage(alert);
  return {
    url,
    headers: { "idempotency-key": content.id },
    body: JSON.stringify(format === "slack" ? slackMessage(alert) : content),
  };
}
