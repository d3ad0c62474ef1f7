// What this machine can tell of its processes. Linux says more, through /proc.
import { closeSync, existsSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { hostname } from "node:os";
import { codeOf } from "../model/errors.js";
import type { Environment, Presence, ProcessId, Whereabouts } from "../model/world.js";

interface Stat {
  readonly isZombie: boolean;
  readonly group: number;
  readonly session: number;
  readonly started: string | undefined;
}

/** Enough for the fields that are read. It is shared, since a look at the sessions reads every process's file. */
const statBytes = Buffer.alloc(1024);

function readStat(pid: number | string): string {
  const file = openSync(`/proc/${pid}/stat`, "r");
  try {
    return statBytes.toString("latin1", 0, readSync(file, statBytes));
  } finally {
    closeSync(file);
  }
}

function statOf(pid: number | string): Stat | undefined {
  try {
    const line = readStat(pid);
    // The fields follow the program's name, which may hold spaces and brackets.
    const fields = line.slice(line.lastIndexOf(")") + 2).split(" ", 20);
    return { isZombie: fields[0] === "Z", group: Number(fields[2]), session: Number(fields[3]), started: fields[19] };
  } catch {
    return undefined;
  }
}

/** Sends a signal, or with 0 only looks. False if there is nobody to receive it. A negative pid is a group. */
function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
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
  // A process that had no descriptor left could not read its start.
  return stat ? !stat.isZombie && stat.started === (started ?? stat.started) : signalProcess(pid, 0);
}

/**
 * The process groups that still run in these sessions, by session. A program leads a session and a group, but what it
 * starts may make further groups, as `timeout` does. Zombies do not count: in a container nothing may collect them.
 */
export function groupsOf(sessions: ReadonlySet<number>): Map<number, Set<number>> {
  const groups = new Map<number, Set<number>>();
  if (sessions.size === 0) return groups;
  if (!statOf("self")) {
    for (const leader of sessions) if (signalProcess(-leader, 0)) groups.set(leader, new Set([leader]));
    return groups;
  }
  for (const name of readdirSync("/proc")) {
    const stat = /^\d+$/.test(name) ? statOf(name) : undefined;
    if (!stat || stat.isZombie || !sessions.has(stat.session)) continue;
    groups.set(stat.session, (groups.get(stat.session) ?? new Set()).add(stat.group));
  }
  return groups;
}

/** False if nothing runs in them. */
export function signalSessions(sessions: ReadonlySet<number>, ...signals: readonly NodeJS.Signals[]): boolean {
  const groups = [...groupsOf(sessions).values()].flatMap((each) => [...each]);
  for (const group of groups) for (const signal of signals) signalProcess(-group, signal);
  return groups.length > 0;
}

/** `ended` are sessions whose leader has been collected: if that pid is in use, the session is a stranger's. */
export function killSessions(running: Iterable<number>, ended: Iterable<number>): void {
  const sessions = new Set([...running, ...[...ended].filter((leader) => !statOf(leader))]);
  // More than once, since a new group may start between the look and the signal.
  for (let round = 0; round < 3 && signalSessions(sessions, "SIGKILL"); round++);
}

/** The variable that all of a launcher's tasks inherit. Its folder is there until the launcher has ended its tasks. */
export const markOf = ({ pid, started }: ProcessId, folder: string): Environment => ({
  FRESHET_LAUNCHER: `${pid}-${started}:${folder}`,
});

function environmentOf(pid: string): string {
  try {
    return `\0${readFileSync(`/proc/${pid}/environ`, "utf8")}`;
  } catch {
    // It has ended, or is another user's.
    return "";
  }
}

/** The sessions of the processes that a launcher's tasks started, as far as `wants` takes their variables. */
function markedSessions(
  { pid, started }: ProcessId,
  wants: (variables: string, folder: string) => boolean,
): Set<number> {
  const own = statOf("self")?.session;
  const mark = new RegExp(`\0FRESHET_LAUNCHER=${pid}-${started}:([^\0]*)`);
  const pids = own === undefined ? [] : readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const marked = pids.filter((name) => {
    const variables = environmentOf(name);
    const folder = mark.exec(variables)?.[1];
    return folder !== undefined && wants(variables, folder);
  });
  // A task may have started this very process.
  return new Set(marked.flatMap((name) => statOf(name)?.session ?? []).filter((session) => session !== own));
}

/** In a launcher: the sessions of the tasks that have these variables, with those that they started by `setsid`. */
export function sessionsOfTasks(tasks: readonly (readonly string[])[]): Set<number> {
  if (tasks.length === 0) return new Set();
  return markedSessions(processId(process.pid), (variables) =>
    tasks.some((marks) => marks.every((mark) => variables.includes(`\0${mark}\0`))),
  );
}

/** Kills what a launcher has left that died before it could. False once nothing of it runs. */
export const killOrphansOf = (launcher: ProcessId): boolean =>
  signalSessions(
    markedSessions(launcher, (_, folder) => existsSync(folder)),
    "SIGKILL",
  );

let realm: string | undefined;

function currentRealm(): string {
  realm ??= readRealm();
  return realm;
}

function readRealm(): string {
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

/** The launchers of which nothing is left, so that the processes are not searched again. */
const cleared = new Set<string>();

/** Where a process and its launcher have died together, it ends their tasks, as the launcher would have. */
export function probe(where: Whereabouts): Presence {
  if (where.realm !== currentRealm()) return "unknown";
  if (isRunning(where.process)) return "alive";
  const { launcher } = where;
  if (!launcher || cleared.has(JSON.stringify(launcher))) return "gone";
  if (isRunning(launcher)) {
    // A frozen one would never notice that its worker has gone.
    signalProcess(launcher.pid, "SIGCONT");
    return "dying";
  }
  if (killOrphansOf(launcher)) return "dying";
  cleared.add(JSON.stringify(launcher));
  return "gone";
}
