// The stored shapes. Those under `swale/` keep swale's fields; whatever we add to them is ours to read.
// Users' stores hold these, so a field is never renamed or given another meaning.
import type { Json } from "./json.js";
import type { Bounds } from "./partition.js";
import type { RunState } from "./statuses.js";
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
}

export interface GraphRecord extends Places {
  readonly definition: string;
  readonly adopted_at_ms: number;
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

export interface RunRecord extends StoredCounts {
  readonly definition: string;
  readonly requested_at_ms: number;
  readonly state: RunState;
  readonly settled_at_ms?: number | undefined;
  readonly id: string;
  /** How many verbs have changed the run since its start. Claims and records carry it, which shows a reader that is behind. */
  readonly epoch: number;
  readonly cancels: number;
  readonly bounds?: Bounds | undefined;
  /** A partial run makes these nodes and what they need. */
  readonly only?: readonly string[] | undefined;
  /** Members' results from before this epoch are not kept. */
  readonly remade_at_epoch?: number | undefined;
  /** The file that `run` was last given, for the commands that we suggest. */
  readonly file?: string | undefined;
}

export type Status = "succeeded" | "failed" | "cancelled";

export interface BlobRef {
  readonly name: string;
  readonly bytes: number;
}

export interface StoredOutput {
  readonly output?: Json | undefined;
  readonly output_blob?: BlobRef | undefined;
}

export interface Outcome extends StoredOutput {
  readonly status: Status;
  readonly terminated_at_ms: number;
  readonly error?: string | undefined;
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
  /** How many members a mapped node had. */
  readonly members?: number | undefined;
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
  /** The blob that fixes the inputs of a handler, a mapped node or a member. */
  readonly inputs?: string | undefined;
  readonly mapping?: Mapping | undefined;
}

export type Phase =
  /** Submitted and free to take: a new handler, or an attempt that its worker released. */
  | { readonly state: "queued" }
  | { readonly state: "running"; readonly worker: string }
  | { readonly state: "waiting"; readonly for: "retry" | "sensor"; readonly until_ms: number; readonly reason: string }
  /** A mapped node whose members are under way. */
  | { readonly state: "mapping" }
  | ({ readonly state: "ended" } & Outcome)
  /** A handler that is not to run in this epoch. Written so that a scheduler that is behind cannot submit it. */
  | { readonly state: "idle" };

/** One key for all attempts and reruns of a node or member, changed only by compare-and-set. */
export type Claim = Progress & Phase;
export type EndedClaim = Extract<Claim, { state: "ended" }>;

export type Request =
  | { readonly kind: "start"; readonly graph: string; readonly partitions: readonly string[] }
  | ({ readonly kind: "rerun"; readonly node: string } & RunName)
  | ({ readonly kind: "cancel" } & RunName)
  | ({ readonly kind: "remake" } & RunName);

export type RequestOutcome =
  | { readonly kind: "started"; readonly partitions: readonly string[] }
  | { readonly kind: "rerun"; readonly run_id: string }
  | { readonly kind: "cancelled" }
  | { readonly kind: "remade"; readonly nodes: number }
  | { readonly kind: "refused"; readonly reason: string };

export interface RequestRecord {
  readonly request: Request;
  readonly handled_at_ms: number;
  readonly outcome: RequestOutcome;
  readonly by: string;
}

/** The request that began an epoch of a run, with the counts that it raised. */
export interface EpochRecord extends StoredCounts {
  readonly request: string;
  readonly kind: Request["kind"];
  readonly by: string;
}

export interface OpenRecord {
  readonly at_ms: number;
}

export interface PulseRecord extends Whereabouts {
  readonly started_at_ms: number;
}

/** Holds for as long as its holder has a pulse. */
export interface LeaseRecord {
  readonly holder: string;
}
