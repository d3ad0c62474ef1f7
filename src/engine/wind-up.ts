// A cancelled run still needs a scheduler, to record its unfinished tasks as cancelled.
import { cancel } from "../control/cancel.js";
import type { Control } from "../control/control.js";
import type { Receipt } from "../control/verb.js";
import type { RunName } from "../model/records.js";
import type { Offer } from "../model/task.js";
import type { World } from "../model/world.js";
import { RunFeed } from "../records/feed.js";
import { isServed } from "../records/lease.js";
import type { Records } from "../records/records.js";
import { Scheduler } from "../scheduler/scheduler.js";
import { MemoryQueue } from "../store/memory/queue.js";

/** For when no other process serves the run. It starts nothing, and gives way if the run is reopened. */
export async function windUpCancelled(records: Records, world: World, name: RunName): Promise<void> {
  let end: (fault?: unknown) => void = () => {};
  const ended = new Promise<unknown>((resolve) => {
    end = resolve;
  });
  const feed = await RunFeed.open(records, end);
  const queue = new MemoryQueue<Offer>();
  const scheduler = new Scheduler({ records, feed, queue, world, slotsOf: () => 0, countsLosses: false, onFault: end });
  let isDriving = false;
  feed.follow(name, {
    reset({ run }) {
      if (run.state !== "cancelled") void scheduler.stop().then(() => end());
      // This listener comes first, so the scheduler never sees the run active, and needs no places.
      else if (!isDriving) void scheduler.drive(name, { dir: "/", work: "/" }).then(() => end());
      isDriving = true;
    },
    changed() {},
  });
  const fault = await ended;
  await scheduler.stop();
  feed.stop();
  if (fault) throw fault;
}

export async function cancelAndWindUp(control: Control, name: RunName): Promise<Receipt> {
  const { records, world } = control;
  const receipt = await cancel(control, name);
  const isAbandoned = receipt.outcome.kind === "cancelled" && !(await isServed(records, world, name));
  if (isAbandoned) await windUpCancelled(records, world, name);
  return receipt;
}
