import { UsageError } from "../../model/errors.js";
import { limits } from "../../model/limits.js";
import type { Slots } from "../../model/records.js";
import { plural } from "../../model/text.js";
import { sleep } from "../../model/world.js";
import { pulsesBucket, recordsBucket } from "../../records/records.js";
import { startWorker } from "../../runtime/daemon.js";
import { slotsOf } from "../arguments.js";
import { type Exit, storeOf } from "../session.js";
import { runService, type ServiceFlags, type Surroundings } from "./service.js";

interface WorkerFlags extends ServiceFlags {
  readonly concurrency?: number;
}

const lookAgainMs = 500;

/** Returns a worker's slots. With `--pool` and no `--concurrency`, the worker serves only the named pools. */
function workerSlots({ concurrency, pool = new Map() }: WorkerFlags): Slots {
  const isChoosy = [...pool.values()].some((slots) => slots > 0);
  return slotsOf({ concurrency: concurrency ?? (isChoosy ? 0 : limits.defaultSlots), pool });
}

function describe({ each, pools }: Slots): string {
  const named = Object.entries(pools).map(([pool, slots]) => `${plural(slots, "slot")} in ${pool}`);
  const others = each > 0 ? `${plural(each, "slot")} in ${named.length > 0 ? "any other" : "each"} pool` : [];
  return [named, others].flat().join(", ");
}

/**
 * Waits until a daemon has set up the store, since a worker may start first and may not be allowed to create streams.
 * Returns false if the worker is stopped meanwhile.
 */
async function awaitStore({ control: { records, world }, log, shutdown }: Surroundings): Promise<boolean> {
  const exists = async (): Promise<boolean> =>
    (await Promise.all([recordsBucket, pulsesBucket].map((bucket) => records.store.describe(bucket)))).every(Boolean);
  if (await exists()) return true;
  log("warn", "no_daemon", `waiting: no daemon has run on ${records.location} yet; start one, or check the address`);
  const stopped = shutdown.begun.then(() => true);
  while (!(await exists())) if (await Promise.race([stopped, sleep(world.clock, lookAgainMs)])) return false;
  return true;
}

export function workerCommand(flags: WorkerFlags): Promise<Exit> {
  if (!("servers" in storeOf(flags))) {
    throw new UsageError(
      'a worker needs a NATS store, as in --store nats://host:4222; with a folder, "freshet daemon" runs the tasks itself',
    );
  }
  const slots = workerSlots(flags);
  return runService(flags, async (surroundings) => {
    if (!(await awaitStore(surroundings))) return undefined;
    const { control, runtime, log, shutdown } = surroundings;
    const worker = await startWorker(control, runtime, { slots, workDir: flags.workDir, log, onFault: shutdown.fault });
    log("info", "working", `working: ${describe(slots)}`, { worker: worker.pulse.id });
    return worker;
  });
}
