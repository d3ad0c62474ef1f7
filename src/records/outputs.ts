// Reads trimmed records, and the outputs that were left out of them.
import { abridgedRecord } from "../model/abridged.js";
import type { Json } from "../model/json.js";
import { keys, shownKey } from "../model/keys.js";
import { limits } from "../model/limits.js";
import type { NodeRecord, OutputPlace, StoredOutput } from "../model/records.js";
import type { Upstream } from "../model/task.js";
import { type ListOptions, LostError } from "../store/store.js";
import type { Records } from "./records.js";
import type { TypedEntry } from "./typed-bucket.js";
import { loadOutput, outputBytes } from "./values.js";

/** The record has been replaced or removed since it was read. */
class ReplacedError extends LostError {}

/** A `catch` handler for callers that read a replaced record again. */
export function unlessReplaced(error: unknown): undefined {
  if (!(error instanceof ReplacedError)) throw error;
}

async function outputIn({ outcomes }: Records, { key, run, node, rerun }: OutputPlace): Promise<Json> {
  const record = (await outcomes.get(key))?.value;
  const isSame = record?.run === run && record.node === node && record.rerun === rerun;
  const output = (isSame ? record : (await outcomes.get(keys.history(run, node, rerun)))?.value)?.output;
  if (output === undefined) throw new ReplacedError(`${shownKey(key)} was removed while it was read; try again`);
  return output;
}

/** Loads the output of a record that may be trimmed. */
export const wholeOutput = (records: Records, stored: StoredOutput): Promise<Json> =>
  stored.output_in ? outputIn(records, stored.output_in) : loadOutput(records.blobs, stored);

/** Like `fullOutput`, but the record may be one asset of a node with several, which has no history of its own. */
export async function assetOutput(records: Records, stored: StoredOutput & Pick<NodeRecord, "part">): Promise<Json> {
  if (!stored.output_in || !stored.part) return wholeOutput(records, stored);
  const { key, run, rerun } = stored.output_in;
  const record = (await records.outcomes.get(key))?.value;
  if (record?.run === run && record.rerun === rerun) return loadOutput(records.blobs, record);
  throw new ReplacedError(`${shownKey(key)} was replaced while it was read; try again`);
}

/** Concurrent tasks share an upstream's output, for as long as any of them holds it. */
const shared = new WeakMap<OutputPlace, WeakRef<Promise<Upstream>>>();
const holders = new WeakMap<Upstream, Promise<Upstream>>();

function wholeUpstream(records: Records, upstream: Upstream, place: OutputPlace): Promise<Upstream> {
  const known = shared.get(place)?.deref();
  if (known) return known;
  const reading: Promise<Upstream> = outputIn(records, place).then((output) => {
    const whole = { ...upstream, output, output_in: undefined };
    holders.set(whole, reading);
    return whole;
  });
  shared.set(place, new WeakRef(reading));
  reading.catch(() => shared.delete(place));
  return reading;
}

export const isAbridged = (upstreams: readonly Upstream[]): boolean => upstreams.some(({ output_in }) => output_in);

/** Loads the upstreams' outputs. Past the limit on inputs they stay trimmed, and the task fails on their size. */
export async function wholeUpstreams(records: Records, upstreams: readonly Upstream[]): Promise<readonly Upstream[]> {
  if (!isAbridged(upstreams) || outputBytes(upstreams) > limits.inputsBytes) return upstreams;
  return Promise.all(upstreams.map((each) => (each.output_in ? wholeUpstream(records, each, each.output_in) : each)));
}

export async function getAbridged({ outcomes }: Records, key: string): Promise<TypedEntry<NodeRecord> | undefined> {
  const entry = await outcomes.get(key);
  return entry && { ...entry, value: abridgedRecord(entry.value, key) };
}

/** Lists records, trimming each as it is read so that their outputs are never in memory together. */
export const listAbridged = ({ outcomes }: Records, options: ListOptions): Promise<TypedEntry<NodeRecord>[]> =>
  outcomes.list({
    ...options,
    abridge(entry) {
      const { value } = outcomes.decode(entry);
      const kept = abridgedRecord(value, entry.key);
      return kept === value ? entry.value : JSON.stringify(kept);
    },
  });
