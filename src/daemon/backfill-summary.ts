// Queues one alert that summarizes all the failures of a backfill.
import { readRun } from "../control/find.js";
import type { Notice } from "../model/alerts.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { backfillFailed, runFailed } from "../model/notices.js";
import type { BackfillRecord } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import { alertingOf, announce } from "../records/notices.js";
import type { Context } from "./context.js";

async function firstFailure(
  context: Context,
  id: string,
  { graph, from }: BackfillRecord,
): Promise<Notice | undefined> {
  for await (const page of context.records.runs.scan(patterns.runs(graph), keys.run({ graph, partition: from }))) {
    const run = page.find(({ value }) => value.state === "failed" && value.backfill?.id === id);
    if (!run) continue;
    const view = await readRun(context, { graph, partition: lastName(run.key) }).catch(unlessUnreadable);
    return view && runFailed(view);
  }
  return undefined;
}

/**
 * Queues the summary, unless a single failure has already been reported. Await it before storing the backfill's end.
 */
export async function sumUp(context: Context, id: string, ended: BackfillRecord): Promise<void> {
  const isNews = ended.settled.failed > 1 || ended.error !== undefined;
  const alerting = isNews && (await alertingOf(context.records, ended.graph));
  if (!alerting) return;
  const example = ended.error === undefined ? await firstFailure(context, id, ended) : undefined;
  await announce(context.records, alerting, backfillFailed(alerting.graph, id, ended, example));
}
