// Caches the current record of each run that a worker gets offers for.
import type { OnFault } from "../model/background.js";
import { keys, patterns } from "../model/keys.js";
import type { RunName, RunRecord } from "../model/records.js";
import type { Records } from "../records/records.js";

export interface RunWatch {
  get(name: RunName): Promise<RunRecord | undefined>;
  stop(): void;
}

export async function watchRuns(
  records: Records,
  onChange: (run: RunRecord) => void,
  onFault: OnFault,
): Promise<RunWatch> {
  const active = new Map<string, Promise<RunRecord | undefined>>();
  const watch = await records.runs.watch({ pattern: patterns.runs(), from: "now" }, (change) => {
    active.delete(change.key);
    if (change.op === "put") onChange(change.value);
  });
  watch.done.catch(onFault);

  async function read(key: string): Promise<RunRecord | undefined> {
    const run = (await records.runs.get(key))?.value;
    if (run?.state !== "active") active.delete(key);
    return run;
  }
  return {
    get(name) {
      const key = keys.run(name);
      const run = active.get(key) ?? read(key);
      active.set(key, run);
      return run;
    },
    stop: watch.stop,
  };
}
