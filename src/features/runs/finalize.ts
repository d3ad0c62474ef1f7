// Finalizes a run after a cancel, a rejection or a mark: writes the nodes' results and finishes the run.

import type { RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { Engine } from "../../engine/engine.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { queueRunAlerts } from "../alerts/queue.js";
import type { AppContext } from "../context.js";
import { withReserve } from "../with-reserve.js";

/** Calls `use` with an engine that starts no task, and so may run beside the process that serves a run. */
export async function withFinalizer<T>({ records, platform }: AppContext, use: (engine: Engine) => Promise<T>) {
  let onError: (error: unknown) => void = () => {};
  const failed = new Promise<never>((_, fail) => {
    onError = fail;
  });
  const engine = await Engine.start({ role: "finalizer", records, platform, queueAlerts: queueRunAlerts, onError });
  try {
    return await Promise.race([use(engine), failed]);
  } finally {
    await engine.stop();
  }
}

/** Finalizes those of the runs that no process serves. */
export async function finalizeUnserved(app: AppContext, names: readonly RunName[]): Promise<void> {
  const { records, platform } = app;
  const unserved: RunName[] = [];
  for (const name of names) {
    const run = await records.runs.get(storeKeys.run(name));
    if (run && !(await isServed(records, platform, name, run.value))) unserved.push(name);
  }
  if (unserved.length > 0)
    await withFinalizer(withReserve(app), (engine) =>
      Promise.all(unserved.map((name) => engine.finalize(name).catch(ignoreUnreadable))),
    );
}
