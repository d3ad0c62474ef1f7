// What the engine may know of the world besides its store. A simulation supplies its own.

export type Cancel = () => void;

export interface Clock {
  /** Unix milliseconds. */
  now(): number;
  /** Calls `action` once, after any length of time. */
  after(ms: number, action: () => void): Cancel;
}

export type RandomBytes = (count: number) => Uint8Array;

export type Environment = Readonly<Record<string, string | undefined>>;

/** Enough to tell, on the same machine, whether a process still exists. */
export interface ProcessId {
  readonly pid: number;
  /** Tells the process from a later one with its pid. */
  readonly started?: string;
}

export interface Whereabouts {
  readonly host: string;
  /** The boot and pid namespace. Pids compare only within one. */
  readonly realm: string;
  readonly process: ProcessId;
  readonly launcher?: ProcessId;
}

/** `dying`: the process is gone, but its launcher may still be stopping its tasks. */
export type Presence = "alive" | "dying" | "gone" | "unknown";

/** A pattern is a file, a folder or a glob, from `dir`. */
export interface Disk {
  readonly host: string;
  /** By path: the hash of each file's content. */
  hashes(dir: string, pattern: string): Promise<Readonly<Record<string, string>>>;
  /** It reads no file, and changes whenever one may have. */
  stamp(dir: string, pattern: string): Promise<string>;
}

export interface World {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly random: RandomBytes;
  readonly env: Environment;
  /** Who is asking, for request records. */
  readonly user: string;
  probe(where: Whereabouts): Presence;
}

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Calls `action` again and again, `ms` apart. */
export function every(clock: Clock, ms: number, action: () => void): Cancel {
  const tick = (): void => {
    cancel = clock.after(ms, tick);
    action();
  };
  let cancel = clock.after(ms, tick);
  return () => cancel();
}
