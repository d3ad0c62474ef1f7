import { limits } from "../../core/limits.js";
import type { NodeRecord, OutputLocation, StoredOutput, TaskState } from "../../core/records/records.js";
import { shownKey, storeKeys } from "../../core/records/store-keys.js";
import type { MemberState } from "../../core/runs/member-states.js";
import type { Upstream } from "../../core/runs/task.js";
import { trimRecord } from "../../core/runs/trimmed-records.js";
import { ignoring } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { type ListOptions, LostError } from "../store.js";
import { loadOutput, outputBytes } from "./blob-values.js";
import type { Records } from "./records.js";
import type { TypedEntry } from "./typed-bucket.js";

class ReplacedError extends LostError {}

/** A `catch` handler for callers that read a replaced record again. */
export const ignoreReplaced = ignoring(ReplacedError);

async function outputIn({ outcomes }: Records, { key, run, node, rerun }: OutputLocation): Promise<Json> {
  const record = await outcomes.read(key);
  const isSame = record?.run === run && record.node === node && record.rerun === rerun;
  const output = (isSame ? record : await outcomes.read(storeKeys.history(run, node, rerun)))?.output;
  if (output === undefined) throw new ReplacedError(`${shownKey(key)} was removed while it was read; try again`);
  return output;
}

export const fullOutput = (records: Records, stored: StoredOutput): Promise<Json> =>
  stored.output_in ? outputIn(records, stored.output_in) : loadOutput(records.blobs, stored);

/** Like `fullOutput`, but the record may be one asset of a node with several, which has no history of its own. */
export async function assetOutput(records: Records, stored: StoredOutput & Pick<NodeRecord, "part">): Promise<Json> {
  if (!stored.output_in || !stored.part) return fullOutput(records, stored);
  const { key, run, rerun } = stored.output_in;
  const record = await records.outcomes.read(key);
  if (record?.run === run && record.rerun === rerun) return loadOutput(records.blobs, record);
  throw new ReplacedError(`${shownKey(key)} was replaced while it was read; try again`);
}

/** Upstreams being read or in use, so that concurrent tasks share an output. `holders` keeps each entry alive. */
const shared = new WeakMap<OutputLocation, WeakRef<Promise<Upstream>>>();
const holders = new WeakMap<Upstream, Promise<Upstream>>();

function fullUpstream(records: Records, upstream: Upstream, location: OutputLocation): Promise<Upstream> {
  const known = shared.get(location)?.deref();
  if (known) return known;
  const reading: Promise<Upstream> = outputIn(records, location).then((output) => {
    const full = { ...upstream, output, output_in: undefined };
    holders.set(full, reading);
    return full;
  });
  shared.set(location, new WeakRef(reading));
  reading.catch(() => shared.delete(location));
  return reading;
}

export const hasTrimmedOutput = (upstreams: readonly Upstream[]): boolean =>
  upstreams.some(({ output_in }) => output_in);

/** Loads the upstreams' outputs. Past the limit on inputs they stay trimmed, and the task fails on their size. */
export async function fullUpstreams(records: Records, upstreams: readonly Upstream[]): Promise<readonly Upstream[]> {
  if (!hasTrimmedOutput(upstreams) || outputBytes(upstreams) > limits.inputsBytes) return upstreams;
  return Promise.all(upstreams.map((each) => (each.output_in ? fullUpstream(records, each, each.output_in) : each)));
}

export async function getTrimmed({ outcomes }: Records, key: string): Promise<TypedEntry<NodeRecord> | undefined> {
  const entry = await outcomes.get(key);
  return entry && { ...entry, value: trimRecord(entry.value, key) };
}

/** Lists records, trimming each as it is read so that their outputs are never in memory together. */
export const listTrimmed = ({ outcomes }: Records, options: ListOptions): Promise<TypedEntry<NodeRecord>[]> =>
  outcomes.list({
    ...options,
    trim(entry) {
      const { value } = outcomes.decode(entry);
      const trimmed = trimRecord(value, entry.key);
      return trimmed === value ? entry.value : JSON.stringify(trimmed);
    },
  });

/** Returns a member's task state with what the view trimmed from it, unless the state has changed since. */
export async function fullTaskState(
  records: Records,
  runId: string,
  node: string,
  trimmed: MemberState,
): Promise<TaskState> {
  const stored =
    trimmed.isTrimmed && (await records.taskStates.get(storeKeys.taskState(runId, { node, member: trimmed.member })));
  return stored && stored.revision === trimmed.revision ? stored.value : trimmed.value;
}
