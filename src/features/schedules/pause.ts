import { limits } from "../../core/limits.js";
import type { GraphRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { pastTicks } from "../../core/schedules/published-schedule.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import type { Effect } from "../previews/effect.js";
import { changedSincePreview, type Previewed, previewDiffers, previewOf } from "../previews/preview.js";
import { graphRecord, notPublishedMessage } from "../publishing/published.js";
import { type Receipt, recordRequest, refuse } from "../runs/operation.js";

export interface SwitchEffect extends Pick<Effect, "served" | "preview"> {
  /** False if the graph is already paused, or already resumed. */
  readonly changes: boolean;
  readonly paused_by: string | undefined;
  readonly paused_at: string | undefined;
  /** The first page of the missed partitions that a resume would start, latest first. */
  readonly catches_up: readonly string[];
}

/** Returns the graph record to write, which is `current` itself if nothing changes, or a refusal. */
function switchedRecord(
  { platform }: AppContext,
  graph: string,
  current: GraphRecord,
  isPaused: boolean,
): GraphRecord | string {
  const { schedule, paused, sources } = current;
  if (isPaused === (paused !== undefined)) return current;
  if (isPaused && !schedule && sources !== "followed") return `${graph} has no schedule, trigger or refresh to pause`;
  const now = platform.clock.now();
  return isPaused
    ? { ...current, paused: { at_ms: now, by: platform.user } }
    : { ...current, paused: undefined, schedule: schedule && { ...schedule, since_ms: now } };
}

async function duePartitions({ records, platform }: AppContext, graph: string, record: GraphRecord): Promise<string[]> {
  const firedAtMs = (await records.cursors.get(storeKeys.cursor(graph)))?.value.fired_at_ms;
  const due = new Set<string>();
  for (const { partition, isDue } of pastTicks(record, firedAtMs, platform.clock.now())) {
    if (!isDue || due.size === limits.pageItems) break;
    const isMade =
      (await records.runs.get(storeKeys.run({ graph, partition }))) ??
      (await records.keySets.get(storeKeys.keysAt(graph, partition)))?.value.whole;
    if (!isMade) due.add(partition);
  }
  return [...due];
}

async function effectOn(
  app: AppContext,
  graph: string,
  current: GraphRecord,
  next: GraphRecord,
): Promise<SwitchEffect> {
  const { paused, schedule, sources } = current;
  const changes = next !== current;
  const catches_up = changes && paused ? await duePartitions(app, graph, next) : [];
  return {
    changes,
    paused_by: paused?.by,
    paused_at: paused && formatTime(paused.at_ms),
    catches_up,
    served: (await workingDaemon(app.records, app.platform)) !== undefined,
    preview: previewOf(graph, changes, paused, schedule?.cron, sources === "followed", catches_up),
  };
}

/** Returns what a pause or a resume would do, or why it would be refused, without changing anything. */
export async function switchEffect(app: AppContext, graph: string, isPaused: boolean): Promise<SwitchEffect | string> {
  const current = (await graphRecord(app, graph))?.value;
  if (!current) return notPublishedMessage(app, graph);
  const next = switchedRecord(app, graph, current, isPaused);
  return typeof next === "string" ? next : effectOn(app, graph, current, next);
}

/** Pauses or resumes a graph's schedule and triggers. Active runs and backfills continue. */
export async function setPaused(
  app: AppContext,
  graph: string,
  isPaused: boolean,
  asked: Previewed = {},
): Promise<Receipt> {
  const request = { kind: isPaused ? "pause" : "resume", graph } as const;
  for (;;) {
    const current = await graphRecord(app, graph);
    if (!current) return refuse(app, request, await notPublishedMessage(app, graph));
    const next = switchedRecord(app, graph, current.value, isPaused);
    if (typeof next === "string") return refuse(app, request, next);
    if (asked.preview !== undefined && previewDiffers(asked, (await effectOn(app, graph, current.value, next)).preview))
      return refuse(app, request, changedSincePreview(graph));
    if (next === current.value) return recordRequest(app, request, { kind: "unchanged" });
    if ((await app.records.graphs.update(storeKeys.graph(graph), next, current.revision)) === "conflict") continue;
    return recordRequest(app, request, { kind: "applied" });
  }
}
