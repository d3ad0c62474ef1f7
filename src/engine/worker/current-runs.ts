// Follows the records of runs for a worker, which must neither claim an outdated offer nor miss a cancel.

import type { RunName, RunRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Watch } from "../../storage/contract/records.js";
import type { Records } from "../../storage/records/records.js";

type CurrentRun = RunRecord | undefined | Promise<RunRecord | undefined>;

export class CurrentRuns {
  /** The record of each active run that the worker has had offers for, by store key. */
  private readonly known = new Map<string, CurrentRun>();

  constructor(private readonly records: Records) {}

  watch(onChange: (run: RunRecord) => void): Promise<Watch> {
    return this.records.runs.watch({ pattern: keyPatterns.runs(), from: "now" }, (change) => {
      this.known.delete(this.lastingKey(change.key));
      if (change.op === "put") onChange(change.value);
    });
  }

  /** Returns a run's record, without a promise if it is known. */
  get(name: RunName): CurrentRun {
    const key = this.lastingKey(storeKeys.run(name));
    const known = this.known.get(key);
    if (known) return known;
    const reading = this.records.runs.read(storeKeys.run(name)).then((run) => {
      if (this.known.get(key) !== reading) return run;
      if (run?.state === "active") this.known.set(key, run);
      else this.known.delete(key);
      return run;
    });
    this.known.set(key, reading);
    return reading;
  }

  /** Returns a run's key in a form that a rename of its graph does not change. */
  private lastingKey(key: string): string {
    return this.records.naming?.storedKey(key) ?? key;
  }
}
