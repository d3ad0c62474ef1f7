// The shapes of stored records. Those under `swale/` keep swale's fields, and only freshet reads the added ones. Users'
// stores hold these records, so never rename a field or change its meaning.

import type { Json } from "../../util/json/text.js";
import type { RunVars, Vars } from "../graph/vars.js";
import type { Bounds, PartitionKind } from "../partitions/partition.js";
import type { ProcessLocation } from "../platform.js";
import type { RequestedOptions, RunState } from "../statuses.js";

export interface Versioned<T> {
  readonly value: T;
  readonly revision: number;
}

export interface RunName {
  readonly graph: string;
  readonly partition: string;
}

/** The folders that `graph.dir` and `graph.work` stand for. */
export interface Directories {
  readonly dir: string;
  readonly work: string;
  /** The original folder, if `dir` is a copy of shipped files. A script's packages are there. */
  readonly origin?: string | undefined;
  /** Set if `work` is a worker's own folder, and not the one where the graph was published. */
  readonly isRelocated?: true | undefined;
  /** Set for a published definition, whose tasks a daemon or its workers run. It is not stored. */
  readonly isPublished?: true | undefined;
  /** Each node that `publish` saw using a file in `work`, with one such file. */
  readonly needs?: readonly (readonly [node: string, path: string])[] | undefined;
}

/** A copy of the schedule in the graph's record, so that a daemon need not read a thousand definitions at its start. */
export interface ScheduleRecord {
  readonly cron: string;
  readonly timezone: string;
  readonly partition: PartitionKind;
  readonly start?: string | undefined;
  readonly catchup_ms?: number | undefined;
  /** Set if a tick runs the partition that is still open. */
  readonly current?: true | undefined;
  /** When this schedule was published or resumed. Only `catchup` reaches further back. */
  readonly since_ms: number;
  /** A tick from this time on that left no run counts as missed. */
  readonly expected_from_ms: number;
}

export interface GraphRecord extends Directories {
  readonly definition: string;
  readonly adopted_at_ms: number;
  /** `forced_dev` means that `dev` replaced what `publish` published. Older records lack this field. */
  readonly published_by?: "publish" | "dev" | "forced_dev" | undefined;
  readonly schedule?: ScheduleRecord | undefined;
  readonly max_active_runs?: number | undefined;
  /** Set if the graph has sources or keys. `followed` means that a daemon acts on them, for `trigger` or `refresh`. */
  readonly sources?: "read" | "followed" | undefined;
  /** Set if the graph has alerts. `timed` means that they need a timer, for `fresh_within`. */
  readonly alerts?: "runs" | "timed" | undefined;
  readonly paused?: { readonly at_ms: number; readonly by: string } | undefined;
}

export interface CursorRecord {
  /** The time of the last tick that was applied. */
  readonly fired_at_ms: number;
}

export interface OwnerRecord {
  readonly graph: string;
}

/** Rerun counts by node name. A node without an entry is at 0. */
export type RerunCounts = ReadonlyMap<string, number>;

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
  /** How many operations have changed the run. Task states and records carry it, so a reader can tell it is behind. */
  readonly epoch: number;
  readonly cancels: number;
  /** Absent from a run that began in format 1. */
  readonly format?: 2 | undefined;
  readonly bounds?: Bounds | undefined;
  /** The targets of a partial run, which runs these nodes and their upstreams. */
  readonly only?: readonly string[] | undefined;
  /** Members' results from before this epoch are not kept. */
  readonly remade_at_epoch?: number | undefined;
  /** The file that `run` was last given, for use in suggested commands. */
  readonly file?: string | undefined;
  /** The working directory of that command. */
  readonly work?: string | undefined;
  /** The blob with the rerun counts that were raised only because of an upstream. Those results may be reused. */
  readonly reusable?: string | undefined;
  /** The last backfill that started or changed the run, and the epoch that it began. */
  readonly backfill?:
    | { readonly id: string; readonly epoch: number; readonly max_active?: number | undefined }
    | undefined;
  /** Set if a backfill ran it, so nodes with `in_backfills = false` are skipped. Reruns of failures keep this. */
  readonly backfilled?: true | undefined;
  /** For nodes that rerun only when a request names them: the rerun count of the last such request. */
  readonly named?: Readonly<Record<string, number>> | undefined;
  /** The last tick that ran it, with `current` or `lookback`. */
  readonly fired_at_ms?: number | undefined;
  /** Set if it finished with skipped nodes. */
  readonly has_skips?: true | undefined;
  /** The blob that holds the outcomes given by `mark`. */
  readonly marks?: string | undefined;
  /** Its previous definitions. Its records may be at the store keys that those give. */
  readonly earlier?: readonly string[] | undefined;
  /** The state that an expired run had before. */
  readonly ended_as?: RunState | undefined;
}

/** A success that `mark` gave a node at one rerun count, without running it. */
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
  /** The partition keys to run. The default is all of the graph's. */
  readonly keys?: readonly string[] | undefined;
  readonly by: string;
  readonly requested_at_ms: number;
  readonly state: Exclude<RunState, "expired">;
  readonly settled_at_ms?: number | undefined;
  /** Why it stopped early. */
  readonly error?: string | undefined;
  /** How many runs it planned when it was requested. */
  readonly planned: number;
  /** The next partition to check. It is absent once all have been checked. */
  readonly next?: string | undefined;
  /** The partitions whose runs it has started and not yet seen finish. */
  readonly open: readonly string[];
  readonly settled: Readonly<Record<"complete" | "failed" | "cancelled", number>>;
}

/** The partition keys that have, or are about to get, a run for one time. */
export interface KeysRecord {
  readonly keys: readonly string[];
  /** True if all of the graph's keys were requested, so that a key added later is not awaited. */
  readonly whole: boolean;
  /** How often a key was forgotten. When this rises, a daemon checks the readers of this time again. */
  readonly dropped?: number | undefined;
}

/** A tick that waits for its partition's run to finish. */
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
  readonly held_until_ms?: number | undefined;
  /** When each definition, by hash, was first seen unused. */
  readonly unused: Readonly<Record<string, number>>;
}

export type Status = "succeeded" | "failed" | "cancelled";

export interface BlobRef {
  readonly name: string;
  readonly bytes: number;
}

/** Identifies the record that holds an output, as it was when it was read. */
export interface OutputLocation extends Pick<NodeRecord, "run" | "node" | "rerun"> {
  readonly key: string;
  readonly bytes: number;
}

export interface StoredOutput {
  /** Replaces `output` in a record that is trimmed in memory. It is not stored. */
  readonly output_in?: OutputLocation | undefined;
  readonly output?: Json | undefined;
  readonly output_blob?: BlobRef | undefined;
}

/** Hashes by the name of a file or an input. */
export type Hashes = Readonly<Record<string, string>>;

export interface Writes {
  readonly host: string;
  /** `graph.work`, if that was a worker's own folder. */
  readonly work?: string | undefined;
  /** The files by path or pattern, relative to `graph.work`. While the stamp is the same, they need not be read. */
  readonly files: Readonly<Record<string, { readonly hash: string; readonly stamp: string }>>;
}

/** A file's hash, and the time of its last change before it was read. */
export type TracedData = readonly [hash: string, modifiedMs: number];

/** The files that a folder had when a task listed it. */
export interface FolderListing {
  readonly folder: string;
  readonly pattern: string;
  readonly names: readonly string[];
  /** Set if a new file there counts as code. */
  readonly is_code?: true | undefined;
}

/** The files that a task used, stored as `found`. `recordedName` gives their names. */
export interface TracedFiles {
  readonly code?: Hashes | undefined;
  readonly data?: Readonly<Record<string, TracedData>> | undefined;
  readonly lists?: readonly FolderListing[] | undefined;
  readonly wrote?: readonly string[] | undefined;
  /** The files' hashes before an edit was accepted. A definition that is still published may ship those versions. */
  readonly earlier?: Readonly<Record<string, readonly string[]>> | undefined;
  /** A hash of the metadata of each object that a sensor saw, by URL. */
  readonly objects?: Hashes | undefined;
  /** Set if some reads could not be traced. Shipped files then count: all of them, or those that hold data. */
  readonly unseen?: "all" | "data" | undefined;
}

/** Traced files as a record holds them: inline while they are small. */
export interface StoredTracedFiles {
  readonly found?: TracedFiles | undefined;
  readonly found_blob?: string | undefined;
}

/** The hashes of a node's code. */
export interface CodeHashes {
  /** The operator and its unrendered parameters, or the function's own text. */
  readonly code: string;
  /** The rest of a function's script. */
  readonly helpers?: string | undefined;
  /**
   * For a function, joined by dots: its own text, the helpers that it can reach, and those with its captured values.
   */
  readonly reach?: string | undefined;
}

export interface Fingerprint extends CodeHashes, StoredTracedFiles {
  /** Absent from fingerprints of the first release. */
  readonly format?: 2 | undefined;
  /** The node's code before each accepted edit, which gives the same result. */
  readonly earlier?: readonly (CodeHashes & Pick<Fingerprint, "reads">)[] | undefined;
  readonly reads?: Hashes | undefined;
  /** The environment variables that the node depends on. */
  readonly env?: Hashes | undefined;
  /** The vars that it used, each as JSON or a hash of that. */
  readonly vars?: Hashes | undefined;
  /** The versions of its upstreams, and of its sources. */
  readonly inputs?: Hashes | undefined;
  readonly sources?: Hashes | undefined;
  readonly writes?: Writes | undefined;
  /** Set if its task began before its partition had ended. */
  readonly provisional?: true | undefined;
}

export interface NodeBaseline extends CodeHashes {
  readonly found?: TracedFiles | undefined;
  /** The patterns of the files that may be a partition's own. */
  readonly guesses: readonly Pick<FolderListing, "folder" | "pattern">[];
}

/** The code and files that a graph's results of format 1 are assumed to come from. */
export interface Baseline {
  readonly at_ms: number;
  /** Set if it replaces a baseline whose blob was lost, so that it cannot say what those results came from. */
  readonly is_lost?: true | undefined;
  readonly nodes: readonly (readonly [name: string, baseline: NodeBaseline])[];
  /** The files that were shipped with the published definition. */
  readonly shipped?: Hashes | undefined;
  /** The environment of `run`, and that of the daemon. */
  readonly env?: Hashes | undefined;
  readonly published_env?: Hashes | undefined;
  /** Maps a dbt node and the hashes that its first import read to the hashes that a new import reads instead. */
  readonly reimported?: Readonly<Record<string, Hashes>> | undefined;
}

export interface BaselineRecord {
  readonly blob: string;
}

export interface VariablesRecord {
  readonly names: readonly string[];
}

/** Records that somebody declared a result valid for a definition's code. */
export interface AcceptanceRecord {
  readonly by: string;
  readonly at_ms: number;
  readonly definition: string;
}

export interface Outcome extends StoredOutput {
  readonly status: Status;
  readonly terminated_at_ms: number;
  readonly error?: string | undefined;
  /** Set if `mark` gave this outcome and nothing ran. */
  readonly marked?: true | undefined;
  /** Set if the task had nothing to do. Its dependents are skipped too. */
  readonly skipped?: true | undefined;
  readonly skip_reason?: string | undefined;
  /** Set if this repeats the outcome of an earlier task with the same fingerprint. */
  readonly reused?: true | undefined;
  readonly fingerprint?: Fingerprint | undefined;
  /** A task state has this only if it differs from `plainVersion`. */
  readonly version?: string | undefined;
}

/** A node's result: the outcome of its latest finished task. */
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
  /** The asset that the node checks, if it is a check. */
  readonly checks?: string | undefined;
  /** Set on the copies that a node with several assets writes at each asset's store key. */
  readonly part?: true | undefined;
  /** When the node last succeeded with data in this partition. It is set on a skip, a failure or a cancel. */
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

/** The fields that a task state keeps through all its phases. */
export interface TaskProgress {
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
  /** The start and end of the latest attempts that used up a retry. A member has none. */
  readonly retried?: readonly (readonly [fromMs: number, toMs: number])[] | undefined;
  /** The blob that fixes the inputs of a handler, a mapped node or a member. */
  readonly inputs?: string | undefined;
  readonly mapping?: Mapping | undefined;
}

export interface StateKey {
  readonly bucket: string;
  readonly key: string;
}

export type TaskPhase =
  /** Submitted and free to claim: a new handler, or an attempt that its worker released. */
  | { readonly state: "queued" }
  | { readonly state: "running"; readonly worker: string }
  | {
      readonly state: "waiting";
      readonly for: "retry" | "sensor" | "source";
      readonly until_ms: number;
      readonly reason: string;
      /** A State key that ends the wait early when it gets a value. */
      readonly wake?: StateKey | undefined;
    }
  /** A mapped node whose members are under way. */
  | { readonly state: "mapping" }
  | ({ readonly state: "ended" } & Outcome)
  /** A handler that must not run in this epoch. Writing this keeps a scheduler that is behind from submitting it. */
  | { readonly state: "idle" };

/** The state of a node or member, in one record for all attempts and reruns. It changes only by compare-and-set. */
export type TaskState = TaskProgress & TaskPhase;
export type EndedTaskState = Extract<TaskState, { state: "ended" }>;

interface KeyWrite {
  readonly state: string;
  readonly key: string;
  /** The State key's revision after the write, which shows whose value it holds. */
  readonly revision?: number | undefined;
}

export type OperationRequest =
  | ({
      readonly kind: "start" | "accept";
      readonly graph: string;
      readonly partitions: readonly string[];
    } & RequestedOptions)
  | ({ readonly kind: "rerun"; readonly node: string; readonly latest?: boolean | undefined } & RunName &
      RequestedOptions)
  | ({ readonly kind: "cancel" } & RunName)
  | ({ readonly kind: "remake" | "forget" } & RunName & RequestedOptions)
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
    } & RequestedOptions)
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
  readonly request: OperationRequest;
  readonly handled_at_ms: number;
  readonly outcome: RequestOutcome;
  readonly by: string;
}

/** The request that began an epoch of a run, with the counts that it raised. */
export interface EpochRecord extends StoredCounts {
  /** The id of the request or the backfill. A tick has none. */
  readonly request?: string | undefined;
  readonly kind: OperationRequest["kind"] | "firing" | "trigger" | "refresh" | "rearm";
  readonly by: string;
}

export interface OpenRecord {
  readonly at_ms: number;
}

export interface Slots {
  /** The slots in each pool that `pools` does not name. */
  readonly each: number;
  readonly pools: Readonly<Record<string, number>>;
}

export function slotsIn(slots: Slots | undefined, pool: string): number {
  if (!slots) return 0;
  return (Object.hasOwn(slots.pools, pool) ? slots.pools[pool] : undefined) ?? slots.each;
}

/** What a process reports about itself in its heartbeat. */
export interface ProcessInfo extends ProcessLocation {
  readonly role?: "run" | "daemon" | "dev" | "worker" | "restore" | undefined;
  /** Set if it uses the fleet's shared queue. */
  readonly fleet?: true | undefined;
  readonly slots?: Slots | undefined;
  /** True for a daemon that runs schedules. */
  readonly fires?: boolean | undefined;
  readonly draining?: true | undefined;
  /** Hashes of its values for the environment variables that published graphs depend on. */
  readonly variables?: Hashes | undefined;
}

export interface HeartbeatRecord extends ProcessInfo {
  readonly started_at_ms: number;
  /** The time by the process's own clock. */
  readonly renewed_at_ms: number;
}

/** A lease, which is valid for as long as its holder has a heartbeat. */
export interface LeaseRecord {
  readonly holder: string;
}

/** Announces a pool that a scheduler has offered tasks to, so that workers pull from it. */
export interface QueueRecord {
  readonly pool: string;
}

/** Marks a store that is being restored, and so is incomplete. */
export interface RestoringRecord {
  /** The hash of the backup's content, and its file's name. */
  readonly backup: string;
  readonly file: string;
  /** The store's revisions begin above this one. */
  readonly revision?: number | undefined;
}
