import { keyOf, timeOf } from "../model/keyed.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import { dropKey, keysAt, noteKeys } from "../records/key-sets.js";
import { closeEntries } from "../records/open-runs.js";
import { noteRunRemoved } from "../records/run-index.js";
import type { Control } from "./control.js";
import { expire, purgeExpired } from "./expiry.js";
import { noSuchRun, readRun } from "./find.js";
import { livingWorkers } from "./status.js";
import { urgently } from "./urgently.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

/** Returns a run's partition key, if it is among the keys stored for its time. */
export async function notedKey({ records }: Control, { graph, partition }: RunName): Promise<string | undefined> {
  const key = keyOf(partition);
  return key !== undefined && (await keysAt(records, graph, timeOf(partition)))?.keys.includes(key) ? key : undefined;
}

/**
 * Removes a finished run and all its records. The run is marked expired first, so an interrupted call can be repeated.
 * Its partition key is dropped even before that, since a roll-up that saw an expired run would fail. A key that never
 * got a run can be dropped too.
 */
export async function forget(asker: Control, name: RunName): Promise<Receipt> {
  const control = urgently(asker);
  const { records, world } = control;
  const request = { kind: "forget", graph: name.graph, partition: name.partition } as const;
  const [time, noted] = [timeOf(name.partition), await notedKey(control, name)];
  let isDropped = false;
  const drop = async (): Promise<void> => {
    if (noted !== undefined) await dropKey(records, name.graph, time, noted);
    isDropped = true;
  };
  const refused = async (reason: string): Promise<Receipt> => {
    if (isDropped && noted !== undefined) await noteKeys(records, name.graph, time, { keys: [noted], whole: false });
    return refuse(control, request, reason);
  };
  for (;;) {
    const run = await records.runs.get(keys.run(name));
    if (!run && noted === undefined) return refused(await noSuchRun(control, name));
    if (run?.value.state === "active") return refused(`${runLabel(name)} is active; let it end, or cancel it first`);
    if (!run || run.value.state === "expired") {
      await drop();
      await purgeExpired(control);
      if (run && (await records.runs.delete(run.key, { expect: run.revision })) === "conflict") continue;
      if (run) await noteRunRemoved(records);
      const receipt = await leaveReceipt(control, request, { kind: "applied" });
      await records.store.reclaim();
      return receipt;
    }
    const view = await readRun(control, name).catch(unlessUnreadable);
    if (!view || (await livingWorkers(control, view)).size === 0) {
      await closeEntries(records, world.clock, name, run.revision);
      await drop();
      if (await expire(control, name, run)) continue;
    }
    if ((await records.runs.get(run.key))?.revision === run.revision)
      return refused(`a process is still at work on ${runLabel(name)}; try again in a moment`);
  }
}
