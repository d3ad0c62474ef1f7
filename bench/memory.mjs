import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

function read(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    // The process has gone.
    return "";
  }
}

const statusMb = (pid, field) =>
  (Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(read(`/proc/${pid}/status`))?.[1] ?? 0) * 1024) / 1e6;

/** A process, and all below it. */
export const family = (pid) => [
  pid,
  ...read(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean).flatMap(family),
];

export const ownMb = (pid) => statusMb(pid, "VmRSS");

/** Of a process and all below it. Shared pages count in each. */
export const residentMb = (pid) => family(pid).reduce((sum, each) => sum + ownMb(each), 0);

/** The most that one process has had resident. */
export const peakMb = (pid) => statusMb(pid, "VmHWM");

/** The most that a process and all below it had resident at once, in MB. Linux only. */
export async function peakMemory(child) {
  let most = 0;
  for (; child.exitCode === null && child.signalCode === null; await sleep(10))
    most = Math.max(most, residentMb(child.pid));
  return most === 0 ? Number.NaN : most;
}
