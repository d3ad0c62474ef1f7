// Finalizing: after a cancel, a rejection or a mark, a scheduler must still write the results and finish the run.

import type { RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { Scheduler } from "../../engine/scheduler/scheduler.js";
import { MemoryQueue } from "../../storage/memory/queue.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { RunFeed } from "../../storage/records/run-feed.js";
import { type RejectOptions, reject } from "../approvals/decide.js";
import type { AppContext } from "../context.js";
import type { Previewed } from "../previews/preview.js";
import { withReserve } from "../with-reserve.js";
import { cancel } from "./cancel.js";
import type { Receipt } from "./operation.js";

/** Finalizes a run. Resolves when the run has finished, or everything left in it needs a worker. */
export type Finalize = (name: RunName) => Promise<void>;

/** Calls `use` with a scheduler that starts no task, and so may run beside the process that serves a run. */
export async function withFinalizer<T>(
  { records, platform }: AppContext,
  use: (finalize: Finalize) => Promise<T>,
): Promise<T> {
  let onError: (fault: unknown) => void = () => {};
  const failed = new Promise<never>((_, fail) => {
    onError = fail;
  });
  const feed = await RunFeed.open(records, onError);
  const queue = new MemoryQueue<Offer>();
  const scheduler = new Scheduler({ records, feed, queue, platform, slotsOf: () => 0, countsLosses: false, onError });

  async function finalize(name: RunName): Promise<void> {
    const driving = scheduler.drive(name, {});
    let view: RunView | undefined;
    const unrecorded = new Set<string>();
    const leaveIfDone = (): void => {
      if (view?.run.state === "active" && unrecorded.size === 0 && view.totals.ready > 0) scheduler.giveUp(name);
    };
    const unfollow = feed.follow(name, {
      reset(next) {
        view = next;
        unrecorded.clear();
        for (const node of next.graph.nodes) {
          const taskState = next.taskStateOf(node)?.value;
          const hasEnded = taskState?.state === "ended" && taskState.rerun === next.rerunCountOf(node);
          if ((hasEnded || next.markOf(node)) && !next.currentRecordOf(node)) unrecorded.add(node.name);
        }
        leaveIfDone();
      },
      changed(node) {
        if (view?.currentRecordOf(node)) unrecorded.delete(node.name);
        leaveIfDone();
      },
      // The scheduler reports the error.
      failed() {},
    });
    await driving.finally(unfollow);
  }
  try {
    return await Promise.race([use(finalize), failed]);
  } finally {
    await scheduler.stop();
    feed.stop();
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
    await withFinalizer(withReserve(app), (finalize) =>
      Promise.all(unserved.map((name) => finalize(name).catch(ignoreUnreadable))),
    );
}

export async function cancelAndFinalize(app: AppContext, name: RunName, options?: Previewed): Promise<Receipt> {
  const receipt = await cancel(app, name, options);
  if (receipt.outcome.kind === "cancelled") await finalizeUnserved(app, [name]);
  return receipt;
}

export async function rejectAndFinalize(
  app: AppContext,
  name: RunName,
  node: string,
  options: RejectOptions,
): Promise<Receipt> {
  const receipt = await reject(app, name, node, options);
  if (receipt.outcome.kind === "rejected") await finalizeUnserved(app, [name]);
  return receipt;
}
