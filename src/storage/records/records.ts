// The orchestrator's records, each kind as a typed view of one bucket.

import type { TableRecord } from "../../core/dbt/link.js";
import { type Node, namePattern } from "../../core/graph/graph.js";
import type * as stored from "../../core/records/records.js";
import type { AlertedRecord, DeliveryRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { ProvisionalRecord } from "../../core/runs/provisional.js";
import type { TablesRecord } from "../../core/tables/ports.js";
import { Budget } from "../../util/async/budget.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Administration } from "../contract/administration.js";
import type { Blobs } from "../contract/blobs.js";
import type { ExpiringOptions } from "../contract/leases.js";
import type { Logs } from "../contract/logs.js";
import type { Bucket, CommitOptions, Entry, Write } from "../contract/records.js";
import { heartbeatsBucket, recordsBucket } from "../format.js";
import { kindOf, type StoreKind } from "../kind.js";
import { codecWithOutput } from "../output-codec.js";
import { finishPromotion, withWholePromotions } from "../promotions/whole.js";
import type { Store } from "../store.js";
import { Definitions } from "./definitions.js";
import type { GraphNaming } from "./graph-naming.js";
import { RunIndex, type RunIndexRecord } from "./run-index.js";
import { type RecordCodec, TypedBucket } from "./typed-bucket.js";

export { heartbeatsBucket, recordsBucket };

function recordViews(bucket: Bucket) {
  const view = <T>(codec?: RecordCodec<T>) => new TypedBucket(bucket, codec);
  const views = {
    graphs: view<stored.GraphRecord>(),
    graphNames: view<stored.GraphNamesRecord>(),
    owners: view<stored.OwnerRecord>(),
    names: view<stored.NamesRecord>(),
    runs: view<stored.RunRecord>(),
    open: view<stored.OpenRecord>(),
    taskStates: view<stored.TaskState>(codecWithOutput()),
    /** Heads, and the results that they have moved off. `heads.ts` has the rules for writing these. */
    outcomes: view<stored.Head>(codecWithOutput()),
    requests: view<stored.RequestRecord>(),
    epochs: view<stored.EpochRecord>(),
    /** The directories of each definition that was ever published. */
    published: view<stored.Directories>(),
    cursors: view<stored.CursorRecord>(),
    waiting: view<stored.WaitingRecord>(),
    provisional: view<ProvisionalRecord>(),
    keySets: view<stored.KeysRecord>(),
    backfills: view<stored.BackfillRecord>(),
    deliveries: view<DeliveryRecord>(),
    alerted: view<AlertedRecord>(),
    pools: view<stored.PoolRecord | null>(),
    tokens: view<stored.TokenRecord>(),
    expiring: view<stored.ExpiringRecord>(),
    baselines: view<stored.BaselineRecord>(),
    variables: view<stored.VariablesRecord>(),
    retention: view<stored.RetentionRecord>(),
    once: view<stored.OnceRecord>(),
    tables: view<TablesRecord>(),
    branches: view<stored.BranchRecord>(),
    promotions: view<stored.PromotionRecord>(),
    format: view<stored.FormatRecord>(),
    /** All of the above, as stored text. */
    raw: view<string>({ encode: (text) => text, decode: (text) => text }),
  } as const;
  return {
    ...views,
    /** Commits writes of any of the kinds above, which their `writeOf` builds. */
    commit: (writes: readonly Write[], options?: CommitOptions) => bucket.commit(writes, options),
    getRun: (name: stored.RunName) => views.runs.read(storeKeys.run(name)),
    /** Returns a node's latest result in a partition. */
    getResult: (name: stored.RunName, node: Node) => views.outcomes.read(storeKeys.record(name, node)),
    /** Returns a published graph's record. `name` may be any text that a user typed. */
    getGraph: async (name: string) => (namePattern.test(name) ? views.graphs.read(storeKeys.graph(name)) : undefined),
    listGraphs: () => views.graphs.list({ pattern: keyPatterns.graphs }),
  } as const;
}

/** Returns the kinds of record in the heartbeats' bucket, which backups leave out. */
function heartbeatViews(bucket: Bucket) {
  const view = <T>() => new TypedBucket<T, ExpiringOptions>(bucket);
  return {
    heartbeats: view<stored.HeartbeatRecord>(),
    leases: view<stored.LeaseRecord>(),
    rates: view<stored.RateLineRecord | stored.SpentTurnsRecord>(),
    permits: view<stored.PermitsRecord>(),
    indexCopies: view<RunIndexRecord>(),
    /** Keys of which only the revision matters. */
    markers: view<object>(),
    queues: view<stored.QueueRecord>(),
    /** Sign-ins, which expire by themselves, and which no restore may bring back. */
    signIns: view<stored.SignInRecord>(),
    webUis: view<stored.WebUiRecord>(),
    /** What each dbt table was last built for. Not backed up, since a restore does not roll the warehouse back. */
    dbtTables: view<TableRecord & { readonly id: string }>(),
  } as const;
}

export interface Records extends ReturnType<typeof recordViews>, ReturnType<typeof heartbeatViews> {
  readonly location: string;
  readonly kind: StoreKind;
  readonly runIndex: RunIndex;
  readonly definitions: Definitions;
  readonly blobs: Blobs;
  readonly logs: Logs;
  /** Bounds the bytes of large values that are assembled in memory at once. */
  readonly largeValues: Budget;
  /** Returns a bucket of State, for reading. */
  stateBucket(name: string): Bucket;
  readonly store: Pick<Store, "bucket" | "queue" | "report">;
  /** The names under which these records show the graphs. Without it, each graph's name is its id. */
  readonly naming: GraphNaming | undefined;
  /** Returns the same store's records under other names for the graphs. */
  under(naming: GraphNaming): this;
  /** The branch that these records show. Without one, they are production's. */
  readonly branch: stored.BranchRef | undefined;
  /** The records below the branch's. */
  readonly production: Records | undefined;
  /** Returns the records of a branch, whose store `adapt` makes from production's store and records. */
  on(branch: stored.BranchRef, adapt: (store: Store, records: Bucket) => Store): this;
  /** Finishes the latest promotion if it is under way or was cut off, and returns its record. */
  finishPromotion(): Promise<Entry | undefined>;
  /** Returns the records under the graphs' ids. */
  asStored(): ReturnType<typeof recordViews>;
  /** Like `through`, but `adapt` sees the graphs' ids. */
  beneath(adapt: (bucket: Bucket) => Bucket): this;
  /** Returns the same records, with their bucket wrapped by `adapt`. */
  through(adapt: (bucket: Bucket) => Bucket): this;
}

/** The records, with their store's administration. The engine takes plain `Records`. */
export interface AdministeredRecords extends Records {
  readonly store: Administration & Records["store"];
  readonly production: AdministeredRecords | undefined;
}

const largeValuesBytes = 16 * 1024 * 1024;

/** Opens a store's records, with each graph under its id. `underCurrentNames` gives the graphs their names. */
export function openRecords(store: Store): AdministeredRecords {
  const marked = store.bucket(recordsBucket, "tidy");
  return recordsOf({
    store,
    bucket: withWholePromotions(marked, store.blobs),
    finishPromotion: () => finishPromotion(marked, store.blobs),
    definitions: new Definitions(store.blobs),
    largeValues: new Budget(largeValuesBytes),
  });
}

interface Parts extends Pick<Records, "definitions" | "largeValues" | "finishPromotion"> {
  readonly store: Store;
  /** The records' bucket, with each graph under its id. */
  readonly bucket: Bucket;
  readonly naming?: GraphNaming;
  readonly branch?: stored.BranchRef;
  readonly production?: AdministeredRecords;
}

function recordsOf(parts: Parts): AdministeredRecords {
  const { store, bucket, definitions, largeValues, naming, branch, production } = parts;
  const named = (plain: Bucket): Bucket => naming?.wrapRecords(plain) ?? plain;
  const namedState = (name: string, plain: Bucket): Bucket => naming?.wrapState(name, plain) ?? plain;
  const records = named(bucket);
  const states = new Map<string, Bucket>();
  return {
    location: store.location,
    kind: kindOf(store.location),
    ...recordViews(records),
    ...heartbeatViews(named(store.bucket(heartbeatsBucket, "expiring"))),
    naming,
    under: (other) =>
      recordsOf({
        ...parts,
        naming: other,
        definitions: definitions.under(other.nameOf),
        production: production?.under(other),
      }),
    asStored: () => recordViews(bucket),
    beneath: (adapt) => recordsOf({ ...parts, bucket: adapt(bucket) }),
    branch,
    production,
    on(other, adapt) {
      const own = adapt(store, bucket);
      return recordsOf({
        ...parts,
        store: own,
        bucket: own.bucket(recordsBucket, "tidy"),
        branch: other,
        production: this,
      });
    },
    finishPromotion: parts.finishPromotion,
    through(adapt) {
      const through = (outer: (bucket: Bucket) => Bucket): AdministeredRecords =>
        this.through((bucket) => outer(adapt(bucket)));
      return { ...this, ...recordViews(adapt(records)), through };
    },
    runIndex: new RunIndex(),
    definitions,
    blobs: store.blobs,
    logs: store.logs,
    largeValues,
    stateBucket: (name) =>
      getOrCreate(states, name, () =>
        name === recordsBucket ? bucket : namedState(name, store.bucket(name, "foreign")),
      ),
    store,
  };
}

/** The options of a write that a later synced write makes durable. */
export const noSync = { sync: false } as const;
