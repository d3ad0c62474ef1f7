import type { Slots } from "../../core/records/records.js";
import { startWorker } from "../../runtime/daemon.js";
import { UsageError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand } from "../command.js";
import { concurrencyOption, slotsOf } from "../options.js";
import { runService, serviceUsage } from "../service/service.js";
import { storeOf } from "../store.js";

function describeSlots({ each, pools }: Slots): string {
  const named = Object.entries(pools).map(([pool, slots]) => `${plural(slots, "slot")} in ${pool}`);
  const others = each > 0 ? `${plural(each, "slot")} in ${named.length > 0 ? "any other" : "each"} pool` : [];
  return [named, others].flat().join(", ");
}

export default defineCommand({
  details: "With --pool and no --concurrency, the worker serves only the pools that --pool gives slots.",
  examples: ["--store nats://host:4222 --concurrency 8", "--pool gpu=1 --work-dir /var/lib/freshet"],
  usage: () => serviceUsage().addOption(concurrencyOption()),
  run(flags) {
    const { kind } = storeOf(flags);
    if (kind !== "nats") {
      throw new UsageError(
        `a worker needs the queue of a NATS store, as in --store nats://host:4222; with a ${kind}, "freshet daemon" runs the tasks itself`,
      );
    }
    const hasOwnPools = [...(flags.pool?.values() ?? [])].some((slots) => slots > 0);
    const slots = slotsOf({ concurrency: hasOwnPools ? 0 : undefined, ...flags });
    return runService(flags, async (service) => {
      const { app, runtime, log, shutdown } = service;
      const worker = await startWorker(app, runtime, { slots, workDir: flags.workDir, log, onError: shutdown.fail });
      log("info", "working", `working: ${describeSlots(slots)}`, { worker: worker.id });
      return worker;
    });
  },
});
