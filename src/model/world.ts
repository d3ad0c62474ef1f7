// What the engine may know of the world besides its store. A simulation supplies its own.

import type { Pairs } from "./params.js";
import type { Scannable, Trace } from "./trace.js";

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

export interface FileStats {
  readonly isFolder: boolean;
  readonly size: number;
  readonly modifiedMs: number;
  /** When it was last written or moved, which no program can set back. */
  readonly changedMs: number;
  /** Its size and time, as a trace has them. */
  readonly stamp: string;
}

/** An object, as `object_exists` sees it. */
export interface Sighting {
  readonly modifiedMs: number;
  readonly size: number;
  /** It differs between two contents of one size that came within one second. */
  readonly tag?: string | undefined;
}

/** A pattern is a file, a folder or a glob, from `dir`. */
export interface Disk {
  readonly host: string;
  /** By path: the hash of each file's content. */
  hashes(dir: string, pattern: string): Promise<Readonly<Record<string, string>>>;
  /** A view for one look at many nodes, which may keep what it has seen. */
  snapshot?(): Disk;
  /** It reads no file, and changes whenever one may have. */
  stamp(dir: string, pattern: string): Promise<string>;
  /** Undefined for what is absent or cannot be reached, and for a pipe or a device. */
  stat(path: string): FileStats | undefined;
  /** Without links, as far as it exists. */
  realPath(path: string): string;
  /** What stands for a found file's content. Undefined unless it is a file that can be read. */
  hash(path: string): Promise<string | undefined>;
  /** The same, where that takes no reading. */
  knownHash(path: string): string | undefined;
  /** The files that match, from `dir`. With `expands`, a folder's name stands for all that it holds. */
  match(dir: string, globs: readonly string[], expands?: boolean): Promise<string[]>;
  /** Gives a test of whether a path matches. It reads nothing. */
  matcher(glob: string): (path: string) => boolean;
  /** Whether git tracks the file. */
  isTracked(path: string): Promise<boolean>;
  /** The files that a command or some code would use, as far as its text tells. */
  scan(subject: Scannable): Promise<Trace>;
}

export interface World {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly random: RandomBytes;
  readonly env: Environment;
  /** Who is asking, for request records. */
  readonly user: string;
  probe(where: Whereabouts): Presence;
  /** The variables of the `.env` files in a folder and above it, whose secrets are masked. */
  readonly dotenvIn?: (folder: string) => Pairs<string>;
  /** How large this process's heap may grow. */
  heapBytes?(): Promise<number>;
  /** Looks at an object once. Undefined if it is absent or cannot be reached. */
  look?(url: string): Promise<Sighting | undefined>;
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
