// Records about the processes that share a store, access to it, and its upkeep.
import { limits } from "../limits.js";
import type { ProcessLocation } from "../platform.js";
import type { Hashes } from "./fingerprints.js";
import type { RunName } from "./records.js";

export interface PoolRecord {
  readonly pool: string;
  /** How many of its tasks may run at once, in all processes together. */
  readonly limit: number;
}

/** A pool as a graph declares it. */
export interface DeclaredPool {
  readonly pool: string;
  readonly limit?: number;
  /** As in `20/s`. */
  readonly rate?: string;
}

/** The tickets that hold a turn under a pool's rate or wait for one, in order. Each starts with a heartbeat's id. */
export interface RateLineRecord {
  readonly tickets: readonly string[];
}

/** Turns of a rate that have been used. The record expires after the rate's period. */
export interface SpentTurnsRecord {
  readonly count: number;
  /** For each earlier turn that no longer counts, the store key of its record. */
  readonly refunds?: readonly string[];
}

export const tokenRoles = ["viewer", "operator"] as const;

export type TokenRole = (typeof tokenRoles)[number];

export interface TokenRecord {
  readonly name: string;
  readonly role: TokenRole;
  /** SHA-256 of the token, which is random and so needs no salt. */
  readonly secret_hash: string;
  readonly created_at_ms: number;
  readonly by: string;
  readonly expires_at_ms?: number;
}

/** A one-time sign-in link, and then the session that it began. It is valid only while its token is. */
export interface SignInRecord {
  readonly kind: "link" | "session";
  /** SHA-256 of its secret. */
  readonly hash: string;
  readonly token: string;
  /** Distinguishes the token from a later one with the same id. */
  readonly token_hash: string;
  readonly expires_at_ms: number;
}

/** The address at which a process serves the web UI. */
export interface WebUiRecord extends ProcessLocation {
  readonly url: string;
}

/** Marks a run whose data is being deleted. */
export interface ExpiringRecord extends RunName {
  readonly definitions: readonly string[];
}

export interface RetentionRecord {
  /** When the last pass ran, and until when a jump of the clock since then delays the next. */
  readonly passed_at_ms: number;
  readonly held_until_ms?: number;
  /** When each definition or baseline, by hash, was first seen unused. */
  readonly unused: Readonly<Record<string, number>>;
}

/** Says that `daemon --once` was the last to lead, so that ticks wait for its next start and no daemon is missing. */
export interface OnceRecord {
  readonly started_at_ms: number;
}

export interface Slots {
  /** The slots in each pool that `pools` does not name. */
  readonly each: number;
  readonly pools: Readonly<Record<string, number>>;
  /** Set if nobody chose `each`. A pool whose limit a graph declares then has that many slots. */
  readonly isDefault?: true;
}

export const slotsFrom = (each: number | undefined, pools: Slots["pools"]): Slots =>
  each === undefined ? { each: limits.defaultSlots, pools, isDefault: true } : { each, pools };

export function slotsIn(slots: Slots | undefined, pool: string, declaredLimit?: number): number {
  if (!slots) return 0;
  return (
    (Object.hasOwn(slots.pools, pool) ? slots.pools[pool] : undefined) ??
    (slots.isDefault && declaredLimit) ??
    slots.each
  );
}

/** What a process reports about itself in its heartbeat. */
export interface ProcessInfo extends ProcessLocation {
  readonly role?: "run" | "daemon" | "dev" | "worker" | "restore" | "migrate";
  /** Set if it uses the fleet's shared queue. */
  readonly fleet?: true;
  /** The store format that a member of a fleet reads. One of format 1 has none. */
  readonly format?: number;
  readonly slots?: Slots;
  /** True for a daemon that applies the ticks of schedules. */
  readonly fires?: boolean;
  /** Set for a daemon that exits once nothing is left to do. */
  readonly once?: true;
  readonly draining?: true;
  /** Hashes of its values for the environment variables that published graphs depend on. */
  readonly variables?: Hashes;
}

export interface HeartbeatRecord extends ProcessInfo {
  readonly started_at_ms: number;
  /** The last renewal, by the process's own clock. */
  readonly renewed_at_ms: number;
}

/** A lease, which is valid for as long as its holder has a heartbeat. */
export interface LeaseRecord {
  readonly holder: string;
  /** Set on a branch's place in the queue for a pool, which comes after production's. */
  readonly yields?: true;
}

/** The run permits of one graph. Each is a run's turn under `max_active_runs`. */
export interface PermitsRecord {
  /** Run ids, by the heartbeat id of their process. */
  readonly held: Readonly<Record<string, readonly string[]>>;
  /** The processes that wait for a permit, in order. */
  readonly line: readonly string[];
}

/** Announces a pool that a scheduler has offered tasks to, so that workers pull from it. */
export interface QueueRecord {
  readonly pool: string;
}

/**
 * Says which format a store has, and whether it is complete. Every release's command refuses a store whose record it does
 * not understand, and no release's `freshet/state` does.
 */
export interface FormatRecord {
  readonly format?: number;
  /** The hash of the content of the backup that is being restored. Until that is done, the store is incomplete. */
  readonly backup?: string;
  /** That backup's file. Without one, it is the text that an older freshet prints in its place. */
  readonly file: string;
  /** The restored store's revisions begin above this one. */
  readonly revision?: number;
}
