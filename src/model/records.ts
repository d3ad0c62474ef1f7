// The stored shapes. Those under `swale/` keep swale's fields; whatever we add to them is ours to read.
// Users' stores hold these, so a field is never renamed or given another meaning.

import type { Json } from "./json.js";
import type { Bounds, PartitionKind } from "./partition.js";
import type { RunState, Terms } from "./statuses.js";
import type { RunVars, Vars } from "./vars.js";
import type { Whereabouts } from "./world.js";

export interface Versioned<T> {
  readonly value: T;
  readonly revision: number;
}

export interface RunName {
  readonly graph: string;
  readonly partition: string;
}

/** What `graph.dir` and `graph.work` stand for. */
export interface Places {
  readonly dir: string;
  readonly work: string;
  /** Where `dir` is a copy of shipped files: the folder that they came from, where a script's packages are. */
  readonly origin?: string | undefined;
  /** `work` is a worker's own folder, and not the one where the graph was published. */
  readonly isRelocated?: true | undefined;
  /** They are those of a published definition, whose tasks a daemon or its workers run. It is not stored. */
  readonly isPublished?: true | undefined;
  /** For the nodes that `publish` saw to use a file in `work`: one such file. */
  readonly needs?: readonly (readonly [node: string, path: string])[] | undefined;
}

/** Part of the graph's record, so that a daemon fires a thousand schedules without reading their definitions. */
export interface ScheduleRecord {
  readonly cron: string;
  readonly timezone: string;
  readonly partition: PartitionKind;
  readonly start?: string | undefined;
  readonly catchup_ms?: number | undefined;
  /** A firing makes the partition that is open. */
  readonly current?: true | undefined;
  /** When these times were published, or resumed. Only `catchup` reaches behind that. */
  readonly since_ms: number;
  /** A firing from this time on that left no run counts as missed. */
  readonly expected_from_ms: number;
}

export interface GraphRecord extends Places {
  readonly definition: string;
  readonly adopted_at_ms: number;
  /** `forced_dev` has replaced what `publish` published. Earlier releases did not note it. */
  readonly published_by?: "publish" | "dev" | "forced_dev" | undefined;
  readonly schedule?: ScheduleRecord | undefined;
  readonly max_active_runs?: number | undefined;
  /** It has sources or keys, and whether a daemon acts on them, for `trigger` or `refresh`. */
  readonly sources?: "read" | "followed" | undefined;
  /** It has alerts, and whether they take a timer, for `fresh_within`. */
  readonly alerts?: "runs" | "timed" | undefined;
  readonly paused?: { readonly at_ms: number; readonly by: string } | undefined;
}

export interface CursorRecord {
  /** The time of the last firing that was applied. */
  readonly fired_at_ms: number;
}

export interface OwnerRecord {
  readonly graph: string;
}

/** Rerun counts by node name. A node without an entry is at 0. */
export type Counts = ReadonlyMap<string, number>;

/** Counts as a record holds them: inline while they are small. */
export interface StoredCounts {
  readonly expected_reruns?: Readonly<Record<string, number>> | undefined;
  readonly expected_reruns_blob?: string | undefined;
}

export interface RunRecord extends StoredCounts, RunVars {
  readonly definition: string;
  readonly requested_at_ms: number;
  readonly state: RunState;
  readonly settled_at_ms?: number | undefined;
  readonly id: string;
  /** How many verbs have changed the run since its start. Claims and records carry it, which shows a reader that is behind. */
  readonly epoch: number;
  readonly cancels: number;
  /** Absent from a run that began in format 1. */
  readonly format?: 2 | undefined;
  readonly bounds?: Bounds | undefined;
  /** A partial run makes these nodes and what they need. */
  readonly only?: readonly string[] | undefined;
  /** Members' results from before this epoch are not kept. */
  readonly remade_at_epoch?: number | undefined;
  /** The file that `run` was last given, for the commands that we suggest. */
  readonly file?: string | undefined;
  /** Where that was typed. */
  readonly work?: string | undefined;
  /** The blob that holds the counts at which nodes were raised only because of what they are made from. */
  readonly reusable?: string | undefined;
  /** The last backfill that started or changed the run, and the epoch that it began. */
  readonly backfill?:
    | { readonly id: string; readonly epoch: number; readonly max_active?: number | undefined }
    | undefined;
  /** A backfill made it, so nodes with `in_backfills = false` are skipped. It outlasts the reruns that mend it. */
  readonly backfilled?: true | undefined;
  /** For nodes that run only when named: the rerun count at which each last was. */
  readonly named?: Readonly<Record<string, number>> | undefined;
  /** With `current` or `lookback`: the last firing that made it. */
  readonly fired_at_ms?: number | undefined;
  /** It settled with nodes that a skip passed over. */
  readonly has_skips?: true | undefined;
  /** The blob that holds the outcomes given by `mark`. */
  readonly marks?: string | undefined;
  /** The definitions that it had before this one. Its records may be at their keys. */
  readonly earlier?: readonly string[] | undefined;
  /** The state that an expired run had. */
  readonly ended_as?: RunState | undefined;
}

/** Success for a node at one rerun count, given and not earned. */
export interface Mark extends StoredOutput, Pick<Outcome, "fingerprint"> {
  readonly rerun: number;
}

export type Marks = ReadonlyMap<string, Mark>;

export interface BackfillRecord {
  readonly graph: string;
  readonly from: string;
  readonly to: string;
  readonly newest_first?: boolean | undefined;
  readonly failed?: boolean | undefined;
  readonly stale?: boolean | undefined;
  readonly all?: boolean | undefined;
  readonly only?: readonly string[] | undefined;
  readonly rerun?: readonly string[] | undefined;
  readonly max_active?: number | undefined;
  readonly vars?: Vars | undefined;
  /** Of a graph with keys. Without these, all that it has. */
  readonly keys?: readonly string[] | undefined;
  readonly by: string;
  readonly requested_at_ms: number;
  readonly state: Exclude<RunState, "expired">;
  readonly settled_at_ms?: number | undefined;
  /** Why it stopped short. */
  readonly error?: string | undefined;
  /** How many runs it had to make, when it was asked for. */
  readonly planned: number;
  /** The next partition to look at. Absent once all have been. */
  readonly next?: string | undefined;
  /** The partitions whose runs it has started, and has not yet seen settle. */
  readonly open: readonly string[];
  readonly settled: Readonly<Record<"complete" | "failed" | "cancelled", number>>;
}

/** The keys that have, or are about to get, a run for one time. */
export interface KeysRecord {
  readonly keys: readonly string[];
  /** All of the graph's keys were asked for, so one that came later is not awaited. */
  readonly whole: boolean;
  /** How often a key was forgotten. A daemon that sees this rise looks again at what reads the time. */
  readonly dropped?: number | undefined;
}

/** A firing that waits for its run to settle. */
export interface WaitingRecord {
  readonly at_ms: number;
}

export interface PoolRecord {
  readonly pool: string;
  /** How many of its tasks may run at once, in all processes together. */
  readonly limit: number;
}

export const tokenRoles = ["viewer", "operator"] as const;
export type TokenRole = (typeof tokenRoles)[number];

export interface TokenRecord {
  readonly name: string;
  readonly role: TokenRole;
  /** SHA-256 of the token, which is random and so needs no salt. */
  readonly hash: string;
  readonly created_at_ms: number;
  readonly by: string;
  readonly expires_at_ms?: number | undefined;
}

/** A link that signs in once, and then the session that it began. It holds only while its token does. */
export interface SignInRecord {
  readonly kind: "link" | "session";
  /** SHA-256 of its secret. */
  readonly hash: string;
  readonly token: string;
  /** Tells the token from a later one with its id. */
  readonly token_hash: string;
  readonly expires_at_ms: number;
}

/** Where a process serves the page. */
export interface PageRecord extends Whereabouts {
  readonly url: string;
}

/** What lies under a run's id is being deleted. */
export interface ExpiringRecord extends RunName {
  readonly definitions: readonly string[];
}

export interface RetentionRecord {
  /** When the last pass was, and until when a jump of the clock from there holds the next ones up. */
  readonly passed_at_ms: number;
  readonly held_until_ms?: number | undefined;
  /** By hash: since when a definition has been seen unused. */
  readonly unused: Readonly<Record<string, number>>;
}

export type Status = "succeeded" | "failed" | "cancelled";

export interface BlobRef {
  readonly name: string;
  readonly bytes: number;
}

/** The record that has an output, as it was when it was read. */
export interface OutputPlace extends Pick<NodeRecord, "run" | "node" | "rerun"> {
  readonly key: string;
  readonly bytes: number;
}

export interface StoredOutput {
  /** Stands for `output` in a record that is abridged in memory. It is not stored. */
  readonly output_in?: OutputPlace | undefined;
  readonly output?: Json | undefined;
  readonly output_blob?: BlobRef | undefined;
}

/** By the name of a file or an input. */
export type Hashes = Readonly<Record<string, string>>;

export interface Writes {
  readonly host: string;
  /** `graph.work`, where that was a worker's own folder. */
  readonly work?: string | undefined;
  /** By path or pattern, from `graph.work`. While the stamp holds, the files need not be read. */
  readonly files: Readonly<Record<string, { readonly hash: string; readonly stamp: string }>>;
}

/** A file's hash, and the time of its last change before it was read. */
export type FoundData = readonly [hash: string, modifiedMs: number];

/** The files that a folder had when a task listed it. */
export interface Listing {
  readonly folder: string;
  readonly pattern: string;
  readonly names: readonly string[];
  /** A new file there is code. */
  readonly is_code?: true | undefined;
}

/** What a task was found to use. `file-names.ts` says how files are named. */
export interface Found {
  readonly code?: Hashes | undefined;
  readonly data?: Readonly<Record<string, FoundData>> | undefined;
  readonly lists?: readonly Listing[] | undefined;
  readonly wrote?: readonly string[] | undefined;
  /** The hashes that files had before an edit was accepted. A definition that is still published may ship those. */
  readonly earlier?: Readonly<Record<string, readonly string[]>> | undefined;
  /** By URL: a hash of the time and size of what a sensor saw. */
  readonly objects?: Hashes | undefined;
  /** Not all that it read could be seen, so shipped files count: all of them, or those that hold data. */
  readonly unseen?: "all" | "data" | undefined;
}

/** It is inline while it is small. */
export interface StoredFound {
  readonly found?: Found | undefined;
  readonly found_blob?: string | undefined;
}

export interface Code {
  /** The operator and its unrendered parameters, or the function's own text. */
  readonly code: string;
  /** The rest of a function's script. */
  readonly helpers?: string | undefined;
  /** Of a function: its own text, the helpers that it can reach, and those with the values that it captured, with dots between. */
  readonly reach?: string | undefined;
}

export interface Fingerprint extends Code, StoredFound {
  /** Absent from those of the first release. */
  readonly format?: 2 | undefined;
  /** The code that it had before it was accepted, which gives the same result. */
  readonly earlier?: readonly (Code & Pick<Fingerprint, "reads">)[] | undefined;
  readonly reads?: Hashes | undefined;
  /** The environment variables that count for it. */
  readonly env?: Hashes | undefined;
  /** The variables that it used: each as JSON, or a hash of that. */
  readonly vars?: Hashes | undefined;
  /** The versions of its upstreams, and of its sources. */
  readonly inputs?: Hashes | undefined;
  readonly sources?: Hashes | undefined;
  readonly writes?: Writes | undefined;
  /** Its task began before its partition had ended, so it may have seen only part of the data. */
  readonly provisional?: true | undefined;
}

export interface NodeBaseline extends Code {
  readonly found?: Found | undefined;
  /** The patterns of the files that may be a partition's own. */
  readonly guesses: readonly Pick<Listing, "folder" | "pattern">[];
}

/** What a graph's results of format 1 count as made from. */
export interface Baseline {
  readonly at_ms: number;
  /** It replaces one whose blob was lost, so it cannot say what those results were made from. */
  readonly is_lost?: true | undefined;
  readonly nodes: readonly (readonly [name: string, baseline: NodeBaseline])[];
  /** The files that were shipped with the published definition. */
  readonly shipped?: Hashes | undefined;
  /** The environment of `run`, and that of the daemon. */
  readonly env?: Hashes | undefined;
  readonly published_env?: Hashes | undefined;
  /** For a dbt node and the hashes of what its first import read, those that a new import reads in their place. */
  readonly reimported?: Readonly<Record<string, Hashes>> | undefined;
}

export interface BaselineRecord {
  readonly blob: string;
}

export interface VariablesRecord {
  readonly names: readonly string[];
}

/** Somebody declared a result right under the code of a definition. */
export interface AcceptanceRecord {
  readonly by: string;
  readonly at_ms: number;
  readonly definition: string;
}

export interface Outcome extends StoredOutput {
  readonly status: Status;
  readonly terminated_at_ms: number;
  readonly error?: string | undefined;
  /** It was given by `mark`, and nothing ran. */
  readonly marked?: true | undefined;
  /** It had nothing to do, and neither have its dependents. */
  readonly skipped?: true | undefined;
  readonly skip_reason?: string | undefined;
  /** It is the outcome of an earlier task, whose fingerprint was the same. */
  readonly reused?: true | undefined;
  readonly fingerprint?: Fingerprint | undefined;
  /** In a claim, only where it is not the run's id with the rerun count. */
  readonly version?: string | undefined;
}

export interface NodeRecord extends Outcome {
  /** The task's id, under swale's name for it. */
  readonly run_id: string;
  readonly definition: string;
  readonly rerun: number;
  readonly output_omitted?: true | undefined;
  /** The `id` of the run that this record counts for. */
  readonly run: string;
  readonly node: string;
  readonly epoch: number;
  readonly attempts: number;
  readonly started_at_ms?: number | undefined;
  /** On a check: the asset that it checks. */
  readonly checks?: string | undefined;
  /** It is the copy, at one asset's key, of the record of a node with several. */
  readonly part?: true | undefined;
  /** On a skip, a failure or a cancel: when the node last succeeded with data in this partition. */
  readonly data_at_ms?: number | undefined;
  /** How many members a mapped node had. */
  readonly members?: number | undefined;
  readonly accepted?: readonly AcceptanceRecord[] | undefined;
}

export interface Mapping {
  readonly members: number;
  /** Members that succeeded with the same inputs, at this count or a later one, are kept. */
  readonly keep_from: number;
}

/** What a claim carries from one state to the next, for as long as its task lasts. */
export interface Progress {
  readonly rerun: number;
  readonly definition: string;
  readonly epoch: number;
  readonly cancels: number;
  /** The number of the latest attempt; 0 before the first. */
  readonly attempt: number;
  /** Attempts that used up a retry. */
  readonly failures: number;
  /** Attempts in a row whose worker died. */
  readonly losses: number;
  readonly first_started_at_ms?: number | undefined;
  /** The start of the latest attempt. */
  readonly started_at_ms?: number | undefined;
  /** When the latest of the attempts that used up a retry began and ended. A member has none. */
  readonly retried?: readonly (readonly [fromMs: number, toMs: number])[] | undefined;
  /** The blob that fixes the inputs of a handler, a mapped node or a member. */
  readonly inputs?: string | undefined;
  readonly mapping?: Mapping | undefined;
}

export interface StateKey {
  readonly bucket: string;
  readonly key: string;
}

export type Phase =
  /** Submitted and free to take: a new handler, or an attempt that its worker released. */
  | { readonly state: "queued" }
  | { readonly state: "running"; readonly worker: string }
  | {
      readonly state: "waiting";
      readonly for: "retry" | "sensor" | "source";
      readonly until_ms: number;
      readonly reason: string;
      /** A value here ends the wait early. */
      readonly wake?: StateKey | undefined;
    }
  /** A mapped node whose members are under way. */
  | { readonly state: "mapping" }
  | ({ readonly state: "ended" } & Outcome)
  /** A handler that is not to run in this epoch. Written so that a scheduler that is behind cannot submit it. */
  | { readonly state: "idle" };

/** One key for all attempts and reruns of a node or member, changed only by compare-and-set. */
export type Claim = Progress & Phase;
export type EndedClaim = Extract<Claim, { state: "ended" }>;

interface KeyWrite {
  readonly state: string;
  readonly key: string;
  /** The key's revision after the write, which tells whose value it has. */
  readonly revision?: number | undefined;
}

export type Request =
  | ({ readonly kind: "start" | "accept"; readonly graph: string; readonly partitions: readonly string[] } & Terms)
  | ({ readonly kind: "rerun"; readonly node: string; readonly latest?: boolean | undefined } & RunName & Terms)
  | ({ readonly kind: "cancel" } & RunName)
  | ({ readonly kind: "remake" | "forget" } & RunName & Terms)
  | ({
      readonly kind: "approve" | "reject";
      readonly node: string;
      /** The start of the value that was written, as JSON. */
      readonly value?: string | undefined;
      readonly reason?: string | undefined;
    } & RunName &
      Partial<KeyWrite>)
  | {
      readonly kind: "mark";
      readonly graph: string;
      readonly from: string;
      readonly to: string;
      readonly node?: string | undefined;
    }
  | { readonly kind: "publish"; readonly graph: string; readonly definition: string }
  | { readonly kind: "pause" | "resume" | "unpublish"; readonly graph: string }
  | ({
      readonly kind: "backfill" | "cancel_backfill";
      readonly graph: string;
      readonly backfill?: string | undefined;
      readonly from?: string | undefined;
      readonly to?: string | undefined;
    } & Terms)
  | ({ readonly kind: "put_state" } & KeyWrite)
  | { readonly kind: "create_token" | "revoke_token"; readonly token: string }
  | { readonly kind: "limit"; readonly pool: string; readonly limit?: number | undefined };

export type RequestOutcome =
  | { readonly kind: "started"; readonly partitions: readonly string[] }
  | { readonly kind: "rerun"; readonly run_id: string }
  | { readonly kind: "cancelled" | "approved" | "rejected" }
  | { readonly kind: "remade"; readonly nodes: number }
  | { readonly kind: "marked" | "accepted"; readonly runs: number; readonly nodes: number }
  | { readonly kind: "applied" | "unchanged" }
  | { readonly kind: "refused"; readonly reason: string };

export interface RequestRecord {
  readonly request: Request;
  readonly handled_at_ms: number;
  readonly outcome: RequestOutcome;
  readonly by: string;
}

/** The request that began an epoch of a run, with the counts that it raised. */
export interface EpochRecord extends StoredCounts {
  /** The id of the request or the backfill. A firing has none. */
  readonly request?: string | undefined;
  readonly kind: Request["kind"] | "firing" | "trigger" | "refresh" | "rearm";
  readonly by: string;
}

export interface OpenRecord {
  readonly at_ms: number;
}

export interface Slots {
  /** In each pool that `pools` does not name. */
  readonly each: number;
  readonly pools: Readonly<Record<string, number>>;
}

export function slotsIn(slots: Slots | undefined, pool: string): number {
  if (!slots) return 0;
  return (Object.hasOwn(slots.pools, pool) ? slots.pools[pool] : undefined) ?? slots.each;
}

/** What a process says of itself. */
export interface Presentation extends Whereabouts {
  readonly role?: "run" | "daemon" | "dev" | "worker" | "restore" | undefined;
  /** It offers to, and takes from, the queue that processes share. */
  readonly fleet?: true | undefined;
  readonly slots?: Slots | undefined;
  /** Whether a daemon fires schedules. */
  readonly fires?: boolean | undefined;
  readonly draining?: true | undefined;
  /** Hashes of its values for the environment variables that published graphs depend on. */
  readonly variables?: Hashes | undefined;
}

export interface PulseRecord extends Presentation {
  readonly started_at_ms: number;
  /** By its own clock. */
  readonly renewed_at_ms: number;
}

/** Holds for as long as its holder has a pulse. */
export interface LeaseRecord {
  readonly holder: string;
}

/** A pool that a scheduler has offered to, so that workers know to pull from it. */
export interface QueueRecord {
  readonly pool: string;
}

/** While this is there, the store is not whole. */
export interface RestoringRecord {
  /** The hash of the backup's content, and its file's name. */
  readonly backup: string;
  readonly file: string;
  /** The store's revisions begin above this one. */
  readonly revision?: number | undefined;
}
