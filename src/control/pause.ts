import { formatTime } from "../model/duration.js";
import { keys } from "../model/keys.js";
import { limits } from "../model/limits.js";
import type { GraphRecord } from "../model/records.js";
import { pastFirings } from "../model/timetable.js";
import { workingDaemon } from "../records/holders.js";
import type { Control } from "./control.js";
import { changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { graphRecord, notPublished } from "./published.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

export interface SwitchEffect {
  /** False if the graph is already paused, or already resumed. */
  readonly changes: boolean;
  readonly paused_by: string | undefined;
  readonly paused_at: string | undefined;
  /** The first page of the missed partitions that a resume would start, latest first. */
  readonly catches_up: readonly string[];
  readonly served: boolean;
  readonly preview: string;
}

/** Returns the graph record to write, which is `current` itself if nothing changes, or a refusal. */
function switched({ world }: Control, graph: string, current: GraphRecord, isPaused: boolean): GraphRecord | string {
  const { schedule, paused, sources } = current;
  if (isPaused === (paused !== undefined)) return current;
  if (isPaused && !schedule && sources !== "followed") return `${graph} has no schedule, trigger or refresh to pause`;
  const now = world.clock.now();
  return isPaused
    ? { ...current, paused: { at_ms: now, by: world.user } }
    : { ...current, paused: undefined, schedule: schedule && { ...schedule, since_ms: now } };
}

async function duePartitions({ records, world }: Control, graph: string, record: GraphRecord): Promise<string[]> {
  const firedAtMs = (await records.cursors.get(keys.cursor(graph)))?.value.fired_at_ms;
  const due = new Set<string>();
  for (const { partition, isDue } of pastFirings(record, firedAtMs, world.clock.now())) {
    if (!isDue || due.size === limits.pageItems) break;
    const isMade =
      (await records.runs.get(keys.run({ graph, partition }))) ??
      (await records.keySets.get(keys.keysAt(graph, partition)))?.value.whole;
    if (!isMade) due.add(partition);
  }
  return [...due];
}

async function effectOn(
  control: Control,
  graph: string,
  current: GraphRecord,
  next: GraphRecord,
): Promise<SwitchEffect> {
  const { paused, schedule, sources } = current;
  const changes = next !== current;
  const catches_up = changes && paused ? await duePartitions(control, graph, next) : [];
  return {
    changes,
    paused_by: paused?.by,
    paused_at: paused && formatTime(paused.at_ms),
    catches_up,
    served: (await workingDaemon(control.records, control.world)) !== undefined,
    preview: previewOf(graph, changes, paused, schedule?.cron, sources === "followed", catches_up),
  };
}

/** Returns what a pause or a resume would do, or why it would be refused, without changing anything. */
export async function switchEffect(control: Control, graph: string, isPaused: boolean): Promise<SwitchEffect | string> {
  const current = (await graphRecord(control, graph))?.value;
  if (!current) return notPublished(control, graph);
  const next = switched(control, graph, current, isPaused);
  return typeof next === "string" ? next : effectOn(control, graph, current, next);
}

/** Pauses or resumes a graph's schedule and triggers. Active runs and backfills continue. */
export async function setPaused(
  control: Control,
  graph: string,
  isPaused: boolean,
  asked: Previewed = {},
): Promise<Receipt> {
  const request = { kind: isPaused ? "pause" : "resume", graph } as const;
  for (;;) {
    const current = await graphRecord(control, graph);
    if (!current) return refuse(control, request, await notPublished(control, graph));
    const next = switched(control, graph, current.value, isPaused);
    if (typeof next === "string") return refuse(control, request, next);
    if (asked.preview !== undefined && differs(asked, (await effectOn(control, graph, current.value, next)).preview))
      return refuse(control, request, changedSincePreview(graph));
    if (next === current.value) return leaveReceipt(control, request, { kind: "unchanged" });
    if ((await control.records.graphs.update(keys.graph(graph), next, current.revision)) === "conflict") continue;
    return leaveReceipt(control, request, { kind: "applied" });
  }
}
