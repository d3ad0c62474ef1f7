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

function residentKb(pid) {
  const children = read(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean);
  const own = Number(/^VmRSS:\s*(\d+)/m.exec(read(`/proc/${pid}/status`))?.[1] ?? 0);
  return children.reduce((sum, child) => sum + residentKb(child), own);
}

/** The most that a process and all below it had resident at once, in MB. Shared pages count in each. Linux only. */
export async function peakMemory(child) {
  let peakKb = 0;
  for (; child.exitCode === null && child.signalCode === null; await sleep(10))
    peakKb = Math.max(peakKb, residentKb(child.pid));
  return peakKb === 0 ? Number.NaN : (peakKb * 1024) / 1e6;
}
