// Records about a run, and the requests that change runs.
import type { Json } from "../../util/json/text.js";
import type { RunVars } from "../graph/vars.js";
import type { Bounds } from "../partitions/partition.js";
import type { RequestedOptions, RunState } from "../statuses.js";
import type { RunName } from "./records.js";
import type { Outcome, StoredOutput } from "./tasks.js";

/** Rerun counts by node id. A node without an entry is at 0. */
export type RerunCounts = ReadonlyMap<string, number>;

/** Counts as a record holds them: inline while they are small. */
export interface StoredCounts {
  readonly expected_reruns?: Readonly<Record<string, number>>;
  readonly expected_reruns_blob?: string;
}

export interface RunRecord extends StoredCounts, RunVars {
  readonly definition: string;
  readonly requested_at_ms: number;
  readonly state: RunState;
  readonly settled_at_ms?: number;
  readonly id: string;
  /** How many operations have changed the run. Task states and records carry it, so a reader can tell it is behind. */
  readonly epoch: number;
  readonly cancels: number;
  /** The name of the branch that has the run. */
  readonly branch?: string;
  readonly bounds?: Bounds;
  /** The object that `keys_from` listed for its partition key. */
  readonly item?: Json;
  /** The ids of the targets of a partial run, which runs these nodes and their upstreams. */
  readonly only?: readonly string[];
  /** The epoch before which members' results are not kept. */
  readonly remade_at_epoch?: number;
  /** The file that `run` was last given, for use in suggested commands. */
  readonly file?: string;
  /** The working directory of that command. */
  readonly work?: string;
  /** The blob with the rerun counts that were raised only because of an upstream. Those results may be reused. */
  readonly reusable?: string;
  /** The last backfill that started or changed the run, and the epoch that it began. */
  readonly backfill?: { readonly id: string; readonly epoch: number; readonly max_active?: number };
  /** Set if a backfill ran it, so nodes with `in_backfills = false` are skipped. Reruns of failures keep this. */
  readonly backfilled?: true;
  /** For nodes that rerun only when a request names them: the rerun count of the last such request. */
  readonly named?: Readonly<Record<string, number>>;
  /** The last tick that ran it, with `current` or `lookback`. */
  readonly fired_at_ms?: number;
  /** Set if it finished with skipped nodes. */
  readonly has_skips?: true;
  /** The blob that holds the outcomes given by `mark`. */
  readonly marks?: string;
  /** Its previous definitions. Its records may be at the store keys that those give. */
  readonly earlier?: readonly string[];
  /** By the node in their names: the last epoch whose tables retention has removed, as older than their `keep`. */
  readonly removed_tables?: Readonly<Record<string, number>>;
  /** The state that an expired run had before. */
  readonly ended_as?: RunState;
  /** For nodes that await a rerun: the epoch in which their results stopped counting. A long list is a blob's name. */
  readonly superseded?: Readonly<Record<string, number>> | string;
  /** How the run had finished, from when it is reopened until it finishes again. */
  readonly before?: FinishedRun;
  /** Set if a cancel put the run back as it had finished, because nothing had started since. */
  readonly restored?: true;
}

/** The fields of a finished run that reopening it may change. */
export interface FinishedRun extends Pick<RunRecord, "state" | "epoch" | "settled_at_ms" | "has_skips" | "only"> {
  /** What its tasks ran under. */
  readonly terms: Pick<
    RunRecord,
    "definition" | "vars" | "given_vars" | "bounds" | "item" | "file" | "work" | "backfilled" | "remade_at_epoch"
  >;
}

/** A success that `mark` gave a node at one rerun count, without running it. */
export interface Mark extends StoredOutput, Pick<Outcome, "fingerprint"> {
  readonly rerun: number;
}

export type Marks = ReadonlyMap<string, Mark>;

interface KeyWrite {
  readonly state: string;
  readonly key: string;
  /** The State key's revision after the write, which shows whose value it holds. */
  readonly revision?: number;
}

export type OperationRequest =
  | ({
      readonly kind: "start" | "accept";
      readonly graph: string;
      readonly partitions: readonly string[];
    } & RequestedOptions)
  | ({ readonly kind: "rerun"; readonly node: string; readonly latest?: boolean } & RunName & RequestedOptions)
  | ({ readonly kind: "cancel" } & RunName)
  | ({ readonly kind: "remake" | "forget" } & RunName & RequestedOptions)
  | ({
      readonly kind: "approve" | "reject";
      readonly node: string;
      /** The start of the value that was written, as JSON. */
      readonly value?: string;
      readonly reason?: string;
    } & RunName &
      Partial<KeyWrite>)
  | {
      readonly kind: "mark";
      readonly graph: string;
      readonly from: string;
      readonly to: string;
      readonly node?: string;
    }
  | { readonly kind: "publish"; readonly graph: string; readonly definition: string }
  | { readonly kind: "pause" | "resume" | "unpublish"; readonly graph: string }
  | ({
      readonly kind: "backfill" | "cancel_backfill";
      readonly graph: string;
      readonly backfill?: string;
      readonly from?: string;
      readonly to?: string;
    } & RequestedOptions)
  | { readonly kind: "promote" | "undo"; readonly branch: string }
  | ({ readonly kind: "put_state" } & KeyWrite)
  | { readonly kind: "create_token" | "revoke_token"; readonly token: string }
  | { readonly kind: "limit"; readonly pool: string; readonly limit?: number };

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
  readonly request?: string;
  readonly kind: OperationRequest["kind"] | "firing" | "trigger" | "refresh" | "rearm";
  readonly by: string;
}

export interface OpenRecord {
  readonly at_ms: number;
}
