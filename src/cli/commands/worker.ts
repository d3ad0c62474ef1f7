import { limits } from "../../core/limits.js";
import { sleep } from "../../core/platform.js";
import type { Slots } from "../../core/records/records.js";
import { startWorker } from "../../runtime/daemon.js";
import { heartbeatsBucket, recordsBucket } from "../../storage/records/records.js";
import { UsageError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { slotsOf } from "../options.js";
import { runService, type ServiceContext, type ServiceFlags } from "../service/service.js";
import { type ExitCode, storeOf } from "../store.js";

interface WorkerFlags extends ServiceFlags {
  readonly concurrency?: number;
}

const pollMs = 500;

/** Returns a worker's slots. With `--pool` and no `--concurrency`, the worker serves only the named pools. */
function workerSlots({ concurrency, pool = new Map() }: WorkerFlags): Slots {
  const hasOwnPools = [...pool.values()].some((slots) => slots > 0);
  return slotsOf({ concurrency: concurrency ?? (hasOwnPools ? 0 : limits.defaultSlots), pool });
}

function describeSlots({ each, pools }: Slots): string {
  const named = Object.entries(pools).map(([pool, slots]) => `${plural(slots, "slot")} in ${pool}`);
  const others = each > 0 ? `${plural(each, "slot")} in ${named.length > 0 ? "any other" : "each"} pool` : [];
  return [named, others].flat().join(", ");
}

/**
 * Waits until a daemon has set up the store, since a worker may start first and may not be allowed to create streams.
 * Returns false if the worker is stopped meanwhile.
 */
async function awaitStore({ app: { records, platform }, log, shutdown }: ServiceContext): Promise<boolean> {
  const exists = async (): Promise<boolean> =>
    (await Promise.all([recordsBucket, heartbeatsBucket].map((bucket) => records.store.describe(bucket)))).every(
      Boolean,
    );
  if (await exists()) return true;
  log("warn", "no_daemon", `waiting: no daemon has run on ${records.location} yet; start one, or check the address`);
  const stopped = shutdown.begun.then(() => true);
  while (!(await exists())) if (await Promise.race([stopped, sleep(platform.clock, pollMs)])) return false;
  return true;
}

export function workerCommand(flags: WorkerFlags): Promise<ExitCode> {
  if (!("servers" in storeOf(flags))) {
    throw new UsageError(
      'a worker needs a NATS store, as in --store nats://host:4222; with a folder, "freshet daemon" runs the tasks itself',
    );
  }
  const slots = workerSlots(flags);
  return runService(flags, async (service) => {
    if (!(await awaitStore(service))) return undefined;
    const { app, runtime, log, shutdown } = service;
    const worker = await startWorker(app, runtime, { slots, workDir: flags.workDir, log, onError: shutdown.fail });
    log("info", "working", `working: ${describeSlots(slots)}`, { worker: worker.heartbeat.id });
    return worker;
  });
}
