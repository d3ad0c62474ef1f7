import { type Alert, alertEvents, alertFormats, isWebUrl } from "../../core/graph/alerts.js";
import type { Table } from "../../core/graph/table.js";
import { parseTemplate, referencesOf, type Template } from "../../core/templates/parse.js";
import { didYouMean, quote } from "../../util/text.js";

const urlHint = 'write url = "{{ env.ALERT_URL }}"';

function readUrl(table: Table): Template {
  const text = table
    .require("url", urlHint)
    .string("url", "The webhook's URL. Write {{ env.NAME }} to keep it secret.");
  if (text === undefined) return [];
  const url = parseTemplate(text, ({ written, problem, hint }) => table.report(["url"], problem, hint, written));
  for (const { source, written } of referencesOf(url)) {
    if (source.kind !== "env") table.report(["url"], `only env.NAME can be used in "url"`, urlHint, written);
  }
  if (!text.includes("{{") && !isWebUrl(text))
    table.report(["url"], '"url" is not an http:// or https:// URL', urlHint);
  return url;
}

function readEvents(table: Table): Alert["on"] {
  const words = table.strings("on", "The events that send the alert. Default: all three.");
  if (!words) return alertEvents;
  if (words.length === 0) table.report(["on"], '"on" is empty', 'write on = ["failed"]');
  return words.flatMap((word, position) => {
    const event = alertEvents.find((each) => each === word?.toLowerCase());
    if (!event && word !== undefined)
      table.report(["on", position], `"on" takes ${alertEvents.join(", ")}, and not ${quote(word)}`, () =>
        didYouMean(word, alertEvents),
      );
    return event ?? [];
  });
}

export function readAlert(table: Table): Alert {
  const alert = {
    on: readEvents(table),
    url: readUrl(table),
    format: table.keyword("format", alertFormats, 'The format of the body. Default: "json".') ?? "json",
  };
  table.finish();
  return alert;
}
