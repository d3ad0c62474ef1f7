// Caches the current record of each run that a worker gets offers for.

import type { RunName, RunRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Records } from "../../storage/records/records.js";
import type { OnError } from "../../util/async/background.js";

export interface RunWatch {
  get(name: RunName): Promise<RunRecord | undefined>;
  stop(): void;
}

export async function watchRuns(
  records: Records,
  onChange: (run: RunRecord) => void,
  onError: OnError,
): Promise<RunWatch> {
  const active = new Map<string, Promise<RunRecord | undefined>>();
  const watch = await records.runs.watch({ pattern: keyPatterns.runs(), from: "now" }, (change) => {
    active.delete(change.key);
    if (change.op === "put") onChange(change.value);
  });
  watch.done.catch(onError);

  async function read(key: string): Promise<RunRecord | undefined> {
    const run = (await records.runs.get(key))?.value;
    if (run?.state !== "active") active.delete(key);
    return run;
  }
  return {
    get(name) {
      const key = storeKeys.run(name);
      const run = active.get(key) ?? read(key);
      active.set(key, run);
      return run;
    },
    stop: watch.stop,
  };
}
