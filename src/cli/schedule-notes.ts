import type { Control } from "../control/control.js";
import { graphRecord } from "../control/published.js";
import { nextFiring } from "../control/schedules.js";
import { formatTime } from "../model/duration.js";
import { timeOf } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { hasEnded } from "../model/staleness.js";
import { someOf } from "../model/text.js";
import { boundsIn, type Timeline } from "../model/timeline.js";
import { timelineOf } from "../model/timetable.js";
import { leaseHolder } from "../records/holders.js";
import { commandLine, type StoreOptions } from "./session.js";
import { terminal } from "./terminal.js";

/** Prints when a published schedule fires next, or why it will not. */
export async function noteSchedule(control: Control, graph: string, options: StoreOptions): Promise<void> {
  const { records, world } = control;
  const record = (await graphRecord(control, graph))?.value;
  if (record?.schedule && record.paused) {
    const { by, at_ms } = record.paused;
    terminal.note(
      `${by} paused the schedule at ${formatTime(at_ms)}; to restart it:\n  ${commandLine(options, "resume", graph)}`,
    );
    return;
  }
  const next = record && nextFiring(record, world.clock.now());
  if (!next) return;
  const when = `${graph} fires next at ${formatTime(next.atMs)}, for ${next.partition}`;
  const fires = (await leaseHolder(records, world, keys.daemonLease))?.fires;
  if (fires === false) terminal.note(`${when}, but not while "freshet dev" is up without --schedules`);
  else terminal.note(fires ? when : `${when}, but only with a daemon up:\n  ${commandLine(options, "daemon")}`);
}

/** Prints a note if runs are starting for partitions that have not ended. */
export function noteIfProvisional(graph: Timeline, partitions: readonly string[], nowMs: number): void {
  const open = [...new Set(partitions.map(timeOf))].filter((time) => !hasEnded(boundsIn(graph, time), nowMs));
  if (open.length === 0) return;
  const [has, it] = open.length === 1 ? ["has", "it"] : ["have", "each"];
  terminal.note(`${someOf(open)} ${has} not ended, so the results are provisional, and go stale once ${it} has`);
}

/** Warns about marking a partition that has not ended, since a mark is final and the schedule will skip the node. */
export async function warnIfMarkedEarly(control: Control, graph: string, partitions: readonly string[]): Promise<void> {
  const schedule = (await graphRecord(control, graph))?.value.schedule;
  const timeline = schedule && !schedule.current && timelineOf(schedule);
  const early = partitions.filter(
    (key) => timeline && (boundsIn(timeline, key)?.end_ms ?? 0) > control.world.clock.now(),
  );
  if (early.length === 0) return;
  terminal.warn(`${someOf([...new Set(early.map(timeOf))])} has not ended; its firing will not make what is marked`);
}
