import { runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { changeRun, leaveReceipt, type Receipt, refuse } from "./verb.js";

/** The run is cancelled at once. Workers stop its attempts, and a scheduler ends what was only queued. */
export async function cancel(control: Control, name: RunName): Promise<Receipt> {
  const request = { kind: "cancel", graph: name.graph, partition: name.partition } as const;
  for (;;) {
    const view = await readRun(control, name);
    if (!view) return refuse(control, request, await noSuchRun(control, name));
    const { state, cancels } = view.run;
    if (state !== "active") return refuse(control, request, `${runLabel(name)} is already ${state}`);
    const settled_at_ms = control.world.clock.now();
    const applied = await changeRun(control, view, { state: "cancelled", settled_at_ms, cancels: cancels + 1 });
    if (applied) return leaveReceipt(control, request, { kind: "cancelled" }, applied);
  }
}
