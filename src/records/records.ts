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
import { type Codec, jsonCodec, State } from "../state/state.js";
import type { Blobs, Store } from "../store/store.js";
import { Definitions } from "./definitions.js";

export interface Records {
  readonly location: string;
  readonly graphs: State<GraphRecord>;
  readonly owners: State<OwnerRecord>;
  readonly runs: State<RunRecord>;
  readonly open: State<OpenRecord>;
  readonly claims: State<Claim>;
  /** Nodes' records, and their history. */
  readonly outcomes: State<NodeRecord>;
  readonly requests: State<RequestRecord>;
  readonly epochs: State<EpochRecord>;
  /** All of the above, as stored. */
  readonly raw: State<string>;
  readonly pulses: State<PulseRecord>;
  readonly leases: State<LeaseRecord>;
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
  const records = store.bucket("freshet_records");
  // Apart, so that no record shares a bucket with expiry.
  const pulses = store.bucket("freshet_pulses");
  return {
    location: store.location,
    graphs: new State(records, jsonCodec()),
    owners: new State(records, jsonCodec()),
    runs: new State(records, jsonCodec()),
    open: new State(records, jsonCodec()),
    claims: new State(records, codecWithOutput()),
    outcomes: new State(records, codecWithOutput()),
    requests: new State(records, jsonCodec()),
    epochs: new State(records, jsonCodec()),
    raw: new State(records, { encode: (text) => text, decode: (text) => text }),
    pulses: new State(pulses, jsonCodec()),
    leases: new State(pulses, jsonCodec()),
    definitions: new Definitions(store.blobs),
    blobs: store.blobs,
  };
}

/** For writes that a later durable one makes safe. */
export const ordered = { ordered: true } as const;
