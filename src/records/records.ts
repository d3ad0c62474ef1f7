// The orchestrator's records, each kind as a typed view of one bucket.
import { childOf, type Json, stringifyWith } from "../model/json.js";
import type {
  Claim,
  EpochRecord,
  GraphRecord,
  LeaseRecord,
  NodeRecord,
  OpenRecord,
  OwnerRecord,
  PulseRecord,
  RequestRecord,
  RunRecord,
} from "../model/records.js";
import type { Blobs, Store } from "../store/store.js";
import { Definitions } from "./definitions.js";
import { type Codec, jsonCodec, TypedBucket } from "./typed-bucket.js";

export const recordsBucket = "freshet_records";

export interface Records {
  readonly location: string;
  readonly graphs: TypedBucket<GraphRecord>;
  readonly owners: TypedBucket<OwnerRecord>;
  readonly runs: TypedBucket<RunRecord>;
  readonly open: TypedBucket<OpenRecord>;
  readonly claims: TypedBucket<Claim>;
  /** Nodes' records, and their history. */
  readonly outcomes: TypedBucket<NodeRecord>;
  readonly requests: TypedBucket<RequestRecord>;
  readonly epochs: TypedBucket<EpochRecord>;
  /** All of the above, as stored. */
  readonly raw: TypedBucket<string>;
  readonly pulses: TypedBucket<PulseRecord>;
  readonly leases: TypedBucket<LeaseRecord>;
  readonly definitions: Definitions;
  readonly blobs: Blobs;
}

/** Keeps the member `output` as text, both ways. */
function codecWithOutput<T extends object>(): Codec<T> {
  return {
    encode: (value) => stringifyWith({ ...value, output: undefined }, "output", (value as { output?: Json }).output),
    decode(text) {
      const value = JSON.parse(text);
      if ("output" in value) value.output = childOf(text as Json, "output");
      return value;
    },
  };
}

export function openRecords(store: Store): Records {
  const records = store.bucket(recordsBucket, "plain");
  // Apart, so that no record shares a bucket with expiry.
  const pulses = store.bucket("freshet_pulses", "expiring");
  return {
    location: store.location,
    graphs: new TypedBucket(records, jsonCodec()),
    owners: new TypedBucket(records, jsonCodec()),
    runs: new TypedBucket(records, jsonCodec()),
    open: new TypedBucket(records, jsonCodec()),
    claims: new TypedBucket(records, codecWithOutput()),
    outcomes: new TypedBucket(records, codecWithOutput()),
    requests: new TypedBucket(records, jsonCodec()),
    epochs: new TypedBucket(records, jsonCodec()),
    raw: new TypedBucket(records, { encode: (text) => text, decode: (text) => text }),
    pulses: new TypedBucket(pulses, jsonCodec()),
    leases: new TypedBucket(pulses, jsonCodec()),
    definitions: new Definitions(store.blobs),
    blobs: store.blobs,
  };
}

/** For writes that a later durable one makes safe. */
export const ordered = { ordered: true } as const;
