import { keyOf, timeOf } from "../model/keyed.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import { dropKey } from "../records/key-sets.js";
import { closeEntries } from "../records/open-runs.js";
import type { Control } from "./control.js";
import { expire, purgeExpired } from "./expiry.js";
import { noSuchRun, readRun } from "./find.js";
import { livingWorkers } from "./status.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

/** Removes a settled run and all its records. It expires first, so one that is cut off can be repeated. */
export async function forget(control: Control, name: RunName): Promise<Receipt> {
  const { records, world } = control;
  const request = { kind: "forget", graph: name.graph, partition: name.partition } as const;
  for (;;) {
    const run = await records.runs.get(keys.run(name));
    if (!run) return refuse(control, request, await noSuchRun(control, name));
    if (run.value.state === "active")
      return refuse(control, request, `${runLabel(name)} is active; let it end, or cancel it first`);
    if (run.value.state === "expired") {
      await purgeExpired(control);
      const key = keyOf(name.partition);
      if (key !== undefined) await dropKey(records, name.graph, timeOf(name.partition), key);
      if ((await records.runs.delete(run.key, { expect: run.revision })) === "conflict") continue;
      return leaveReceipt(control, request, { kind: "applied" });
    }
    const view = await readRun(control, name).catch(unlessUnreadable);
    const isStopping = view && (await livingWorkers(control, view)).size > 0;
    if (!isStopping) await closeEntries(records, world.clock, name, run.revision);
    if (!isStopping && (await expire(control, name, run))) continue;
    if ((await records.runs.get(run.key))?.revision === run.revision)
      return refuse(control, request, `a process is still at work on ${runLabel(name)}; try again in a moment`);
  }
}
