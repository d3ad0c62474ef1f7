import type { BackfillRecord, Notice } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { JobContext } from "../job-context.js";
import { readRun } from "../runs/find.js";
import { backfillFailed, runFailed } from "./notices.js";
import { findAlertingGraph, queueAlert } from "./queue.js";

async function firstFailure(
  context: JobContext,
  id: string,
  { graph, from }: BackfillRecord,
): Promise<Notice | undefined> {
  for await (const page of context.records.runs.scan(
    keyPatterns.runs(graph),
    storeKeys.run({ graph, partition: from }),
  )) {
    const run = page.find(({ value }) => value.state === "failed" && value.backfill?.id === id);
    if (!run) continue;
    const view = await readRun(context, { graph, partition: lastKeyPart(run.key) }).catch(ignoreUnreadable);
    return view && runFailed(view);
  }
  return undefined;
}

/** Queues one alert for a backfill's failures, unless its only one was reported. Await it before storing the end. */
export async function queueBackfillSummary(context: JobContext, id: string, ended: BackfillRecord): Promise<void> {
  const needsSummary = ended.settled.failed > 1 || ended.error !== undefined;
  const alerting = needsSummary && (await findAlertingGraph(context.records, ended.graph));
  if (!alerting) return;
  const example = ended.error === undefined ? await firstFailure(context, id, ended) : undefined;
  await queueAlert(context.records, alerting, backfillFailed(alerting.graph, id, ended, example));
}
