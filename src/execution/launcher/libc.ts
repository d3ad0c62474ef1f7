// The few calls of Linux's C library that Node does not offer.
import { constants } from "node:os";
import koffi from "koffi";

const libc = koffi.load(null);

const pipe2 = libc.func("int pipe2(_Out_ int *ends, int flags)");
const memfdCreate = libc.func("int memfd_create(const char *name, unsigned int flags)");
const fcntl = libc.func("int fcntl(int file, int command, long argument)");
const waitpid = libc.func("int waitpid(int pid, _Out_ int *status, int options)");
const spawnp = libc.func(
  "int posix_spawnp(_Out_ int *pid, const char *file, void *actions, void *attributes, const char **argv, const char **env)",
);
const initActions = libc.func("int posix_spawn_file_actions_init(void *actions)");
const addDup2 = libc.func("int posix_spawn_file_actions_adddup2(void *actions, int from, int to)");
const destroyActions = libc.func("int posix_spawn_file_actions_destroy(void *actions)");

// These have the same values in glibc and musl, on every processor that Node runs on.
const O_CLOEXEC = 0x80000;
const MFD_CLOEXEC = 1;
const O_ASYNC = 0x2000;
const [F_SETFD, F_SETFL, F_SETOWN, F_SETSIG] = [2, 4, 8, 10];
const WNOHANG = 1;
const POSIX_SPAWN_SETSIGDEF = 0x04;
const POSIX_SPAWN_SETSIGMASK = 0x08;
const POSIX_SPAWN_SETSID = 0x80;

/** Allocates room for any of the library's opaque structures. The largest takes 336 bytes. */
const opaque = (): Buffer => Buffer.alloc(1024);

function systemError(call: string, errno: number): Error {
  // Node's own getSystemErrorName does not know ENOEXEC.
  const code = Object.entries(constants.errno).find(([, number]) => number === errno)?.[0] ?? `error ${errno}`;
  return Object.assign(new Error(`${call} failed with ${code}`), { code });
}

function check(call: string, errno: number): void {
  if (errno !== 0) throw systemError(call, errno);
}

/** Returns spawn attributes for a new session, with default signal settings in place of Node's. */
function sessionAttributes(): Buffer {
  const attributes = opaque();
  const everySignal = opaque();
  libc.func("int sigfillset(void *set)")(everySignal);
  const flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
  const set = (name: string, parameter: string, ...values: unknown[]): void =>
    check(name, libc.func(`int posix_spawnattr_${name}(void *attributes${parameter})`)(attributes, ...values));
  set("init", "");
  set("setsigdefault", ", void *set", everySignal);
  set("setsigmask", ", void *set", opaque());
  set("setflags", ", short flags", flags);
  return attributes;
}

const attributes = sessionAttributes();
const actions = opaque();

export function makePipe(): [reader: number, writer: number] {
  const ends: [number, number] = [0, 0];
  if (pipe2(ends, O_CLOEXEC) !== 0) throw systemError("pipe2", koffi.errno());
  return ends;
}

export function letChildrenInherit(file: number): void {
  fcntl(file, F_SETFD, 0);
}

/** Tells the kernel to kill a process group when the pipe of `reader` loses its last writer. */
export function killOnHangUp(reader: number, group: number): void {
  fcntl(reader, F_SETOWN, -group);
  fcntl(reader, F_SETSIG, constants.signals.SIGKILL);
  fcntl(reader, F_SETFL, O_ASYNC);
}

/** Creates an anonymous file in memory. */
export function makeMemoryFile(): number {
  const file: number = memfdCreate("stdin", MFD_CLOEXEC);
  if (file < 0) throw systemError("memfd_create", koffi.errno());
  return file;
}

/** Finds `program` on this process's PATH, and starts it in this process's working folder. Returns its pid. */
export function spawnSession(
  program: string,
  argv: readonly string[],
  env: readonly string[],
  stdio: readonly number[],
): number {
  check("posix_spawn_file_actions_init", initActions(actions));
  try {
    for (const [to, from] of stdio.entries()) check("posix_spawn_file_actions_adddup2", addDup2(actions, from, to));
    const pid: [number] = [0];
    check("posix_spawnp", spawnp(pid, program, actions, attributes, [...argv, null], [...env, null]));
    return pid[0];
  } finally {
    destroyActions(actions);
  }
}

/** Collects one child that has ended, if there is one. `signal` is 0 for an ordinary exit. */
export function reapChild(): { pid: number; status: number; signal: number } | undefined {
  const word: [number] = [0];
  const pid: number = waitpid(-1, word, WNOHANG);
  return pid > 0 ? { pid, status: (word[0] >> 8) & 0xff, signal: word[0] & 0x7f } : undefined;
}
