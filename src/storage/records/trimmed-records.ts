import { limits } from "../../core/limits.js";
import type { Head, OutputLocation, StoredOutput, TaskState } from "../../core/records/records.js";
import { shownKey, storeKeys } from "../../core/records/store-keys.js";
import type { MemberState } from "../../core/runs/member-states.js";
import type { Upstream } from "../../core/runs/task.js";
import { trimRecord } from "../../core/runs/trimmed-records.js";
import { ignoring } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { LostError } from "../contract/errors.js";
import type { ListOptions } from "../contract/records.js";
import { loadOutput, outputBytes } from "./blob-values.js";
import { readResult } from "./heads.js";
import type { Records } from "./records.js";
import type { TypedEntry } from "./typed-bucket.js";

class RemovedError extends LostError {}

/** A `catch` handler for callers that start over when retention or `forget` removes a result under them. */
export const ignoreRemoved = ignoring(RemovedError);

async function outputIn(records: Records, { key, id }: OutputLocation): Promise<Json> {
  const output = (await readResult(records, key, id))?.output;
  if (output === undefined) throw new RemovedError(`${shownKey(key)} was removed while it was read; try again`);
  return output;
}

export const fullOutput = (records: Records, stored: StoredOutput): Promise<Json> =>
  stored.output_in ? outputIn(records, stored.output_in) : loadOutput(records.blobs, stored);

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

export async function getTrimmed({ outcomes }: Records, key: string): Promise<TypedEntry<Head> | undefined> {
  const entry = await outcomes.get(key);
  return entry && { ...entry, value: trimRecord(entry.value, key) };
}

/** Lists records, trimming each as it is read so that their outputs are never in memory together. */
export const listTrimmed = ({ outcomes }: Records, options: ListOptions): Promise<TypedEntry<Head>[]> =>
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
