import { keys, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import type { Control } from "./control.js";
import { noSuchRun } from "./find.js";
import { urgently } from "./urgently.js";
import { leaveReceipt, type Receipt, refuse, writeRun } from "./verb.js";

/** The run is cancelled at once. Workers stop its attempts, and a scheduler ends what was only queued. */
export async function cancel(asker: Control, name: RunName): Promise<Receipt> {
  const control = urgently(asker);
  const request = { kind: "cancel", graph: name.graph, partition: name.partition } as const;
  for (;;) {
    // It reads nothing else of the run, so one whose blobs are lost can be cancelled too, and then forgotten.
    const stored = await control.records.runs.get(keys.run(name));
    if (!stored || stored.value.state === "expired") return refuse(control, request, await noSuchRun(control, name));
    const { state, cancels, epoch } = stored.value;
    if (state !== "active") return refuse(control, request, `${runLabel(name)} is already ${state}`);
    const settled_at_ms = control.world.clock.now();
    const run = { ...stored.value, state: "cancelled", settled_at_ms, cancels: cancels + 1, epoch: epoch + 1 } as const;
    if (await writeRun(control, name, run, stored.revision))
      return leaveReceipt(control, request, { kind: "cancelled" }, { run, raised: new Map() });
  }
}
