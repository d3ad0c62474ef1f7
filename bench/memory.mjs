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

const fieldMb = (file, field) =>
  (Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(read(file))?.[1] ?? 0) * 1024) / 1e6;

/** Returns the pids of a process and its descendants. */
export const family = (pid) => [
  pid,
  ...read(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean).flatMap(family),
];

export const ownMb = (pid) => fieldMb(`/proc/${pid}/status`, "VmRSS");

/** Returns the resident memory of a process and its descendants. Shared pages count in each. */
export const residentMb = (pid) => family(pid).reduce((sum, each) => sum + ownMb(each), 0);

/** The most that one process has had resident. */
export const peakMb = (pid) => fieldMb(`/proc/${pid}/status`, "VmHWM");

/**
 * Returns the memory of processes and their descendants. A shared page counts once, which is fair to servers that fork.
 */
export const proportionalMb = (...pids) =>
  pids.flatMap(family).reduce((sum, each) => sum + fieldMb(`/proc/${each}/smaps_rollup`, "Pss"), 0);

/** Returns the highest value that `gauge` reads for a child's pid. Linux only. */
export async function peakWhile(child, gauge) {
  let most = 0;
  for (; child.exitCode === null && child.signalCode === null; await sleep(10)) most = Math.max(most, gauge(child.pid));
  return most === 0 ? Number.NaN : most;
}
