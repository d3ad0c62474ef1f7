import { keyPatterns, parseStoreKey } from "../core/records/store-keys.js";
import type { RecordStep } from "./step.js";

/** A worker's id that no heartbeat has, so that a scheduler takes the task for lost and runs it again. */
const nobody = "gone";

/** Takes the running tasks from their workers. One that was only frozen could otherwise still record its outcome. */
export const runningTasks: RecordStep = {
  name: "running tasks",
  pattern: keyPatterns.open(),
  async convert({ key }, { records }) {
    const name = parseStoreKey(key);
    const run = name.kind === "open" ? await records.getRun(name) : undefined;
    if (!run) return undefined;
    for await (const page of records.taskStates.scan(keyPatterns.taskStates(run.id))) {
      const running = page.filter(({ value }) => value.state === "running");
      await Promise.all(
        running.map((each) =>
          records.taskStates.modify(each.key, (state) =>
            state?.state === "running" && state.worker !== nobody ? { ...state, worker: nobody } : undefined,
          ),
        ),
      );
    }
    return undefined;
  },
};
