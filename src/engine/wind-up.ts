// Finalizing: after a cancel, a rejection or a mark, a scheduler must still write the results and finish the run.
import { cancel } from "../control/cancel.js";
import type { Control } from "../control/control.js";
import type { Previewed } from "../control/preview.js";
import { urgently } from "../control/urgently.js";
import type { Receipt } from "../control/verb.js";
import { type RejectOptions, reject } from "../control/verdicts.js";
import { keys } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Offer } from "../model/task.js";
import { unlessUnreadable } from "../records/definitions.js";
import { RunFeed } from "../records/feed.js";
import { isServed } from "../records/holders.js";
import { Scheduler } from "../scheduler/scheduler.js";
import { MemoryQueue } from "../store/memory/queue.js";

/** Finalizes a run. Resolves when the run has finished, or everything left in it needs a worker. */
export type WindUp = (name: RunName) => Promise<void>;

/** Calls `use` with a scheduler that starts no task, and so may run beside the process that serves a run. */
export async function withWindUp<T>({ records, world }: Control, use: (windUp: WindUp) => Promise<T>): Promise<T> {
  let onFault: (fault: unknown) => void = () => {};
  const failed = new Promise<never>((_, fail) => {
    onFault = fail;
  });
  const feed = await RunFeed.open(records, onFault);
  const queue = new MemoryQueue<Offer>();
  const scheduler = new Scheduler({ records, feed, queue, world, slotsOf: () => 0, countsLosses: false, onFault });

  async function windUp(name: RunName): Promise<void> {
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
          const claim = next.claimOf(node)?.value;
          const hasEnded = claim?.state === "ended" && claim.rerun === next.countOf(node);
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
    return await Promise.race([use(windUp), failed]);
  } finally {
    await scheduler.stop();
    feed.stop();
  }
}

/** Finalizes those of the runs that no process serves. */
export async function windUpUnserved(control: Control, names: readonly RunName[]): Promise<void> {
  const { records, world } = control;
  const unserved: RunName[] = [];
  for (const name of names) {
    const run = await records.runs.get(keys.run(name));
    if (run && !(await isServed(records, world, name, run.value))) unserved.push(name);
  }
  if (unserved.length > 0)
    await withWindUp(urgently(control), (windUp) =>
      Promise.all(unserved.map((name) => windUp(name).catch(unlessUnreadable))),
    );
}

export async function cancelAndWindUp(control: Control, name: RunName, asked?: Previewed): Promise<Receipt> {
  const receipt = await cancel(control, name, asked);
  if (receipt.outcome.kind === "cancelled") await windUpUnserved(control, [name]);
  return receipt;
}

export async function rejectAndWindUp(
  control: Control,
  name: RunName,
  node: string,
  asked: RejectOptions,
): Promise<Receipt> {
  const receipt = await reject(control, name, node, asked);
  if (receipt.outcome.kind === "rejected") await windUpUnserved(control, [name]);
  return receipt;
}
