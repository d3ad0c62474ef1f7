// Stores a graph's baseline: what its results of format 1 are assumed to have come from, since they do not say. The
// migration lists what is unknown, and the first command that sees the graph's files fills that in. So an upgrade makes
// nothing stale, and every later edit counts.

import type { BaselineRecord, CodeHashes, Hashes, TracedFiles } from "../../core/records/records.js";
import { blobNames, storeKeys } from "../../core/records/store-keys.js";
import { sha256 } from "../../core/runs/ids.js";
import type { ExpectedUse } from "../../features/staleness/expected-files.js";
import { DeniedError } from "../../storage/contract/errors.js";
import { absent } from "../../storage/contract/records.js";
import { getValue } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { Records } from "../../storage/records/records.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { ignoring } from "../../util/errors.js";

/** The files that a node's command or function named when the graph was first seen. */
export interface NodeFiles extends Pick<ExpectedUse, "guesses"> {
  readonly at_ms: number;
  readonly found?: TracedFiles;
  /** The hashes of the files that `guesses` matched, up to a limit. */
  readonly guessed?: Hashes;
  /** The key in `codes` of the old definition that they were found in, which names the files of all its functions. */
  readonly old_code?: string;
}

export interface Baseline {
  /** The time until which results were written in format 1. */
  readonly until_ms: number;
  /** The rerun counts of the marks and mapped nodes that had no final result at that time, by `taskKey`. */
  readonly unfinished?: Readonly<Record<string, number>>;
  /** Maps a source's old version, by `sourceKey`, to the present version of the same data. */
  readonly versions?: Hashes;
  /** The versions of sources that `refresh` had left alone, by `sourceKey`. */
  readonly ignored?: Readonly<Record<string, true>>;
  /** The nodes that have old results, by id. Each has its files once it has been seen. */
  readonly nodes: readonly (readonly [id: string, files?: NodeFiles])[];
  /** Maps a function's old hashes, by `codeKey`, to the present hashes of the same code, or to null until it is seen. */
  readonly codes: Readonly<Record<string, CodeHashes | null>>;
  /** The last bundle that was compared with `codes`. */
  readonly bundle?: string;
  /** The files that were shipped with the published definition. A daemon used those, and the originals may differ. */
  readonly shipped?: Hashes;
  /** The environment of `run`, and that of the daemon. */
  readonly env?: Hashes;
  readonly published_env?: Hashes;
  /** Maps a dbt node and the hashes that its first import read to the hashes that a new import reads instead. */
  readonly reimported?: Readonly<Record<string, Hashes>>;
  /** The missing blob of an earlier baseline. Nothing then says what the old results came from. */
  readonly lost?: string;
}

export const sourceKey = (partition: string, source: string, version: string): string =>
  `${partition} ${source} ${version}`;

const empty: Baseline = { until_ms: 0, nodes: [], codes: {} };
/** Parsed baselines by blob, since a daemon asks about one run at a time. */
const parsed = new LruCache<string, Baseline>(16 * 1024 * 1024);

export async function putBaseline({ blobs }: Records, baseline: Baseline): Promise<BaselineRecord> {
  const bytes = Buffer.from(JSON.stringify(baseline));
  const blob = blobNames.baseline(sha256(bytes));
  await blobs.put(blob, bytes);
  return { blob, until_ms: baseline.until_ms };
}

interface Loaded {
  readonly baseline: Baseline;
  readonly revision: number;
  /** The record names a missing blob. It is replaced, so that `doctor` does not report that for ever. */
  readonly isMissing?: boolean;
}

/** One graph's baseline. It is read once, so use a new instance for each request. */
export class StoredBaseline {
  private loading: Promise<Loaded> | undefined;
  private readonly key: string;

  constructor(
    private readonly records: Records,
    graph: string,
  ) {
    this.key = storeKeys.baseline(graph);
  }

  async read(): Promise<Baseline> {
    this.loading ??= this.load();
    return (await this.loading).baseline;
  }

  /** Stores what `change` returns, unless that is its argument. For a caller who may not write, only `read` sees it. */
  async update(change: (old: Baseline) => Baseline | Promise<Baseline>): Promise<void> {
    const { records } = this;
    for (this.loading ??= this.load(); ; this.loading = this.load()) {
      const old = await this.loading;
      const baseline = await change(old.baseline);
      if (baseline === old.baseline && !old.isMissing) return;
      const written = await putBaseline(records, baseline)
        .then((record) => records.baselines.update(this.key, record, old.revision))
        .catch(ignoring(DeniedError));
      if (written === "conflict") continue;
      this.loading = Promise.resolve({ baseline, revision: written ?? old.revision });
      return;
    }
  }

  private async load(): Promise<Loaded> {
    const stored = await this.records.baselines.get(this.key);
    if (!stored) return { baseline: empty, revision: absent };
    const { blob, until_ms } = stored.value;
    const text = parsed.get(blob) ? undefined : await getValue(this.records.blobs, blob).catch(ignoreUnreadable);
    const found = text === undefined ? parsed.get(blob) : JSON.parse(text);
    if (text !== undefined) parsed.set(blob, found, text.length);
    return { baseline: found ?? { ...empty, until_ms, lost: blob }, revision: stored.revision, isMissing: !found };
  }
}
