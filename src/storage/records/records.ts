// The orchestrator's records, each kind as a typed view of one bucket.

import type { TableRecord } from "../../core/dbt/link.js";
import type { AlertedRecord, DeliveryRecord } from "../../core/graph/alerts.js";
import type {
  BackfillRecord,
  BaselineRecord,
  CursorRecord,
  Directories,
  EpochRecord,
  ExpiringRecord,
  GraphRecord,
  HeartbeatRecord,
  KeysRecord,
  LeaseRecord,
  NodeRecord,
  OpenRecord,
  OwnerRecord,
  PoolRecord,
  QueueRecord,
  RequestRecord,
  RestoringRecord,
  RetentionRecord,
  RunRecord,
  SignInRecord,
  StoredOutput,
  TaskState,
  TokenRecord,
  VariablesRecord,
  WaitingRecord,
  WebUiRecord,
} from "../../core/records/records.js";
import type { ProvisionalRecord } from "../../core/runs/provisional.js";
import type { PermitsRecord } from "../../engine/coordination/run-permits.js";
import { Budget } from "../../util/async/budget.js";
import { stringifyWith } from "../../util/json/text.js";
import type { Blobs, Bucket, Store } from "../store.js";
import { Definitions } from "./definitions.js";
import { RunIndex, type RunIndexRecord } from "./run-index.js";
import { jsonCodec, type RecordCodec, TypedBucket } from "./typed-bucket.js";

export const recordsBucket = "freshet_records";
/** Holds the heartbeats ("pulses" is the stored name). It is separate so that no record is in a bucket with expiry. */
export const heartbeatsBucket = "freshet_pulses";

export interface Records {
  readonly location: string;
  readonly graphs: TypedBucket<GraphRecord>;
  readonly owners: TypedBucket<OwnerRecord>;
  readonly runs: TypedBucket<RunRecord>;
  readonly open: TypedBucket<OpenRecord>;
  readonly taskStates: TypedBucket<TaskState>;
  /** Nodes' records, and their history. */
  readonly outcomes: TypedBucket<NodeRecord>;
  readonly requests: TypedBucket<RequestRecord>;
  readonly epochs: TypedBucket<EpochRecord>;
  /** The directories of each definition that was ever published. */
  readonly published: TypedBucket<Directories>;
  readonly cursors: TypedBucket<CursorRecord>;
  readonly waiting: TypedBucket<WaitingRecord>;
  readonly provisional: TypedBucket<ProvisionalRecord>;
  readonly keySets: TypedBucket<KeysRecord>;
  readonly backfills: TypedBucket<BackfillRecord>;
  readonly deliveries: TypedBucket<DeliveryRecord>;
  readonly alerted: TypedBucket<AlertedRecord>;
  readonly pools: TypedBucket<PoolRecord>;
  readonly tokens: TypedBucket<TokenRecord>;
  readonly expiring: TypedBucket<ExpiringRecord>;
  readonly baselines: TypedBucket<BaselineRecord>;
  readonly variables: TypedBucket<VariablesRecord>;
  readonly retention: TypedBucket<RetentionRecord>;
  readonly restoring: TypedBucket<RestoringRecord>;
  /** All of the above, as stored text. Those below are in the heartbeats' bucket, which backups leave out. */
  readonly raw: TypedBucket<string>;
  readonly heartbeats: TypedBucket<HeartbeatRecord>;
  readonly leases: TypedBucket<LeaseRecord>;
  readonly permits: TypedBucket<PermitsRecord>;
  readonly indexCopies: TypedBucket<RunIndexRecord>;
  /** Keys of which only the revision matters. */
  readonly notes: TypedBucket<object>;
  readonly runIndex: RunIndex;
  readonly queues: TypedBucket<QueueRecord>;
  /** Sign-ins expire by themselves, and no restore may bring one back. */
  readonly signIns: TypedBucket<SignInRecord>;
  readonly pages: TypedBucket<WebUiRecord>;
  /** Not backed up, since a restore does not roll the warehouse back. */
  readonly dbtTables: TypedBucket<TableRecord & { readonly id: string }>;
  readonly definitions: Definitions;
  readonly blobs: Blobs;
  /** Bounds the bytes of large values that are assembled in memory at once. */
  readonly largeValues: Budget;
  /** Returns a bucket of State, for reading. */
  stateBucket(name: string): Bucket;
  readonly store: Omit<Store, "location" | "blobs" | "close">;
  /** Returns the same records, with their bucket wrapped by `adapt`. */
  through(adapt: (bucket: Bucket) => Bucket): Records;
}

const largeValuesBytes = 16 * 1024 * 1024;

const outputField = ',"output":';

// biome-ignore lint/suspicious/noExplicitAny: it is whatever record the caller stored.
function parseAroundOutput(text: string): any {
  for (let at = text.indexOf(outputField); at !== -1; at = text.indexOf(outputField, at + 1)) {
    try {
      const value = JSON.parse(`${text.slice(0, at)}${outputField}0}`);
      value.output = text.slice(at + outputField.length, -1);
      return value;
    } catch {
      // The match was an input or a file named "output", inside the fingerprint.
    }
  }
  return JSON.parse(text);
}

/** Returns a codec that keeps the field `output` as unparsed JSON text, and writes it last. */
function codecWithOutput<T extends object>(): RecordCodec<T> {
  let last: { readonly definition?: string; readonly inputs?: string } = {};
  return {
    encode(value) {
      const { output, output_in } = value as StoredOutput;
      if (output_in) throw new Error("invariant broken: an abridged record is not to be stored");
      if (output === undefined) return JSON.stringify(value);
      // Escaping a short output in vain is cheaper than copying the record without it.
      const isReady = output.length < 100 && Object.keys(value).at(-1) === "output";
      if (!isReady) return stringifyWith({ ...value, output: undefined }, "output", output);
      const text = JSON.stringify(value);
      return `${text.slice(0, text.lastIndexOf(outputField))}${outputField}${output}}`;
    },
    decode(text) {
      const value = parseAroundOutput(text);
      // A run's view keeps thousands of these, which can share their longest strings.
      if (value.definition === last.definition) value.definition = last.definition;
      if (value.inputs !== undefined && value.inputs === last.inputs) value.inputs = last.inputs;
      last = value;
      return value;
    },
  };
}

type Views = Omit<
  Records,
  | "location"
  | "heartbeats"
  | "leases"
  | "permits"
  | "indexCopies"
  | "notes"
  | "runIndex"
  | "queues"
  | "signIns"
  | "pages"
  | "dbtTables"
  | "definitions"
  | "blobs"
  | "largeValues"
  | "stateBucket"
  | "store"
  | "through"
>;

function viewsOf(records: Bucket): Views {
  return {
    graphs: new TypedBucket(records, jsonCodec()),
    owners: new TypedBucket(records, jsonCodec()),
    runs: new TypedBucket(records, jsonCodec()),
    open: new TypedBucket(records, jsonCodec()),
    taskStates: new TypedBucket(records, codecWithOutput()),
    outcomes: new TypedBucket(records, codecWithOutput()),
    requests: new TypedBucket(records, jsonCodec()),
    epochs: new TypedBucket(records, jsonCodec()),
    published: new TypedBucket(records, jsonCodec()),
    cursors: new TypedBucket(records, jsonCodec()),
    waiting: new TypedBucket(records, jsonCodec()),
    provisional: new TypedBucket(records, jsonCodec()),
    keySets: new TypedBucket(records, jsonCodec()),
    backfills: new TypedBucket(records, jsonCodec()),
    deliveries: new TypedBucket(records, jsonCodec()),
    alerted: new TypedBucket(records, jsonCodec()),
    pools: new TypedBucket(records, jsonCodec()),
    tokens: new TypedBucket(records, jsonCodec()),
    expiring: new TypedBucket(records, jsonCodec()),
    baselines: new TypedBucket(records, jsonCodec()),
    variables: new TypedBucket(records, jsonCodec()),
    retention: new TypedBucket(records, jsonCodec()),
    restoring: new TypedBucket(records, jsonCodec()),
    raw: new TypedBucket(records, { encode: (text) => text, decode: (text) => text }),
  };
}

export function openRecords(store: Store): Records {
  const records = store.bucket(recordsBucket, "tidy");
  const heartbeats = store.bucket(heartbeatsBucket, "expiring");
  const states = new Map<string, Bucket>();
  return {
    location: store.location,
    ...viewsOf(records),
    through(adapt) {
      const through = (outer: (bucket: Bucket) => Bucket): Records => this.through((bucket) => outer(adapt(bucket)));
      return { ...this, ...viewsOf(adapt(records)), through };
    },
    heartbeats: new TypedBucket(heartbeats, jsonCodec()),
    leases: new TypedBucket(heartbeats, jsonCodec()),
    permits: new TypedBucket(heartbeats, jsonCodec()),
    indexCopies: new TypedBucket(heartbeats, jsonCodec()),
    notes: new TypedBucket(heartbeats, jsonCodec()),
    runIndex: new RunIndex(),
    queues: new TypedBucket(heartbeats, jsonCodec()),
    signIns: new TypedBucket(heartbeats, jsonCodec()),
    pages: new TypedBucket(heartbeats, jsonCodec()),
    dbtTables: new TypedBucket(heartbeats, jsonCodec()),
    definitions: new Definitions(store.blobs),
    blobs: store.blobs,
    largeValues: new Budget(largeValuesBytes),
    stateBucket(name) {
      const bucket = states.get(name) ?? store.bucket(name, "foreign");
      states.set(name, bucket);
      return bucket;
    },
    store,
  };
}

/** The options of a write that a later synced write makes durable. */
export const noSync = { sync: false } as const;
