// What this machine can tell of its processes. Linux says more, through /proc.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { codeOf } from "../model/errors.js";
import type { Presence, ProcessId, Whereabouts } from "../model/world.js";

interface Stat {
  readonly isZombie: boolean;
  readonly group: number;
  readonly started: string | undefined;
}

function statOf(pid: number | string): Stat | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, "latin1");
    // The fields follow the program's name, which may hold spaces and brackets.
    const fields = line.slice(line.lastIndexOf(")") + 2).split(" ");
    return { isZombie: fields[0] === "Z", group: Number(fields[2]), started: fields[19] };
  } catch {
    return undefined;
  }
}

/** Sends a signal, or with 0 only looks. False if there is nobody to receive it. A negative pid is a group. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

export function processId(pid: number): ProcessId {
  return { pid, started: statOf(pid)?.started };
}

function isRunning({ pid, started }: ProcessId): boolean {
  const stat = statOf(pid);
  return stat ? !stat.isZombie && stat.started === started : signalProcess(pid, 0);
}

/** Zombies do not count: in a container nothing may ever collect them. */
export function groupIsRunning(group: number): boolean {
  if (!signalProcess(-group, 0)) return false;
  if (!statOf("self")) return true;
  return readdirSync("/proc").some((name) => {
    const stat = /^\d+$/.test(name) ? statOf(name) : undefined;
    return stat?.group === group && !stat.isZombie;
  });
}

function currentRealm(): string {
  try {
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()} ${readlinkSync("/proc/self/ns/pid")}`;
  } catch {
    // Without pid namespaces, a reused pid can only make a dead process look alive, until its pulse ends.
    return `${process.platform} ${hostname()}`;
  }
}

export function whereabouts(launcher?: ProcessId): Whereabouts {
  return { host: hostname(), realm: currentRealm(), process: processId(process.pid), launcher };
}

export function probe(where: Whereabouts): Presence {
  if (where.realm !== currentRealm()) return "unknown";
  if (isRunning(where.process)) return "alive";
  return where.launcher && isRunning(where.launcher) ? "dying" : "gone";
}
